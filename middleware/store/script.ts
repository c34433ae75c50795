import { EXCEEDED, KEY_PREFIX, type Meter, PREPAID_ENTRIES, SHARED_BUDGETS } from "./meter.ts";

/** Bytes in use, grouped by when they expire. Valkey does not tell a script that a key has expired. */
export const LEDGER_KEY = `${KEY_PREFIX}ledger`;

/**
 * A window's value is a running count (4 bytes), then entries of time (6) and running count (4), oldest first.
 * Its hits are the last count less the first, so a hit only appends, and ageing only cuts off the front.
 * A lock's value is its failures (4), its end (6) and its expiry (6).
 */
export const LAYOUT = { head: 4, entry: 10, lock: 16, countsWrapAt: 2 ** 32 } as const;

/** Hex digits of a key's hash that name its shared budget. */
const BUDGET_DIGITS = Math.log2(SHARED_BUDGETS) / 4;

const KINDS = { window: 0, lock: 1, failure: 2, success: 3 } as const;

/** The numbers by which the script knows a meter. */
export function meterFields(meter: Meter): number[] {
  const { kind, limit, windowMs, slotMs, shadow, firstLockMs, maxLockMs } = meter;
  // The ledger's resolution. Powers of two keep its entries few, however many windows there are.
  const grain = 2 ** Math.max(8, Math.floor(Math.log2(Math.max(windowMs, maxLockMs) / 4)));
  const common = [KINDS[kind], Math.min(limit, LAYOUT.countsWrapAt - 1), windowMs, grain, Number(shadow)];
  return kind === "window" ? [...common, slotMs] : [...common, firstLockMs, maxLockMs];
}

/**
 * Decides a batch of requests, each one atomically and in order.
 *
 * KEYS: the ledger, then each check's key.
 * ARGV[1]: a JSON list of the time (-1 for Valkey's own), the cap in bytes, the database's number, where the
 * plan starts, the meters' fields, and the plan. For each run of like requests, the plan gives how many there
 * are, their number of checks, and where each check's meter starts.
 * Reply: 1 if shared budgets were used, then each check's `left` and `waitMs`.
 *
 * A call to Valkey, a new string and a function call are what cost time here. So all keys are read in one
 * command and written in one per window, and the path of an ordinary hit is written out in the main loop.
 *
 * The shebang makes Valkey refuse the script when it is full; without it, a script writes past `maxmemory`.
 */
export const DECIDE_SCRIPT = `#!lua
local call, pack, read, sub, KEYS = redis.call, struct.pack, struct.unpack, string.sub, KEYS
local input = cjson.decode(ARGV[1])
local now, cap, shortestTtl = input[1], input[2], 60000 -- an injected clock may run slower than expiry does
if now < 0 then
  local time = call('TIME')
  local micros = time[2] + 0
  now, shortestTtl = time[1] * 1000 + (micros - micros % 1000) / 1000, 1
end
local stored = call('MGET', unpack(KEYS))

-- The ledger's sums come first, so that most calls need not unpack the rest.
local ledger, used, sharedUntil, booked, shared, news = stored[1], 0, 0, nil, 0, nil
local function settleLedger()
  local readable, dues = pcall(cmsgpack.unpack, ledger and sub(ledger, 26) or '')
  if not readable or type(dues) ~= 'table' then dues = {} end
  if booked then
    for due, bytes in pairs(booked) do dues[due] = (dues[due] or 0) + bytes end
  end
  local firstDue, lastDue = math.huge, sharedUntil
  used = 0
  for due, bytes in pairs(dues) do
    if due <= now or bytes <= 0 then dues[due] = nil
    else
      used = used + bytes
      if due < firstDue then firstDue = due end
      if due > lastDue then lastDue = due end
    end
  end
  ledger = pack('>c1dddc0', 'L', used, firstDue, sharedUntil, cmsgpack.pack(dues))
  return lastDue
end
if ledger and #ledger > 25 and sub(ledger, 1, 1) == 'L' then
  local firstDue
  used, firstDue, sharedUntil = read('>ddd', ledger, 2)
  if firstDue <= now then
    settleLedger()
    booked = {}
  end
else ledger = nil end

-- Room is booked for several entries at a time. The allocator rounds up by at most a quarter.
local function book(sign, key, length, expiry, grain)
  local bytes = sign * (80 + 1.25 * (#key + length + (${LAYOUT.head} - length) % ${PREPAID_ENTRIES * LAYOUT.entry}))
  local due = expiry - expiry % grain + grain
  booked = booked or {}
  booked[due], used = (booked[due] or 0) + bytes, used + bytes
end

-- New logs wait in one list of keys and values per window; slots says where a key's value is in its list.
local writes, slots = {}, {}
local reply, keyAt, step = {0, 0, 0}, 1, input[4]
local owns, logs, starts, lasts, counts = {false}, {false}, {0}, {0}, {0}
local budgets

while input[step] do
  local checks = input[step + 1]
  for _ = 1, input[step] do
    local admitted, roomy = true, used < cap

    for i = 1, checks do
      local meter, at = input[step + 1 + i], keyAt + i
      local key, left, wait = KEYS[at], 0, 0
      if input[meter] == ${KINDS.window} then
        local limit, window = input[meter + 1], input[meter + 2]
        local log, own, last, count = slots[key], true, 0, 0
        if log then log = writes[window][log] else log = stored[at] end
        while true do
          if log and #log % ${LAYOUT.entry} == ${LAYOUT.head} and #log > ${LAYOUT.head} then
            last, count = read('>I6I4', log, #log - ${LAYOUT.entry - 1})
            if last + window > now then break end
          end
          log = false
          if not own then break end
          own = false
          if roomy and sharedUntil <= now then break end
          -- A key with no log of its own may have been counted in a shared budget.
          local budget = string.match(key, '^.*:') .. '~' .. sub(redis.sha1hex(key), 1, ${BUDGET_DIGITS})
          budgets = budgets or {}
          budgets[i] = budget
          if slots[budget] then log = writes[window][slots[budget]] else log = call('MGET', budget)[1] end
        end

        local start, total = 1, 0
        if log then
          local before, first = read('>I4I6', log)
          while first + window <= now do
            start = start + ${LAYOUT.entry}
            before, first = read('>I4I6', log, start)
          end
          total = (count - before) % ${LAYOUT.countsWrapAt}
          if total >= limit then
            local from = start + ${LAYOUT.head}
            repeat first, before, from = read('>I6I4', log, from)
            until (count - before) % ${LAYOUT.countsWrapAt} < limit
          end
          wait = first + window - now
        end
        left = total < limit and limit - total or ${EXCEEDED}
        owns[i], logs[i], starts[i], lasts[i], counts[i] = own, log, start, last, count
      else
        local lock, lockedUntil, expiry = call('MGET', key)[1], 0, 0
        if lock and #lock == ${LAYOUT.lock} then left, lockedUntil, expiry = read('>I4I6I6', lock) end
        if expiry <= now then left, lockedUntil = 0, 0 end
        owns[i], lasts[i], starts[i] = expiry > now, expiry, lockedUntil
        if input[meter] == ${KINDS.lock} and lockedUntil > now then left, wait = ${EXCEEDED}, lockedUntil - now end
      end
      if left == ${EXCEEDED} and input[meter + 4] == 0 then admitted = false end
      reply[2 * at - 2] = left
      reply[2 * at - 1] = wait
    end

    for i = 1, checks do
      local meter, at = input[step + 1 + i], keyAt + i
      local kind, window, grain = input[meter], input[meter + 2], input[meter + 3]
      local key, own, left, last = KEYS[at], owns[i], reply[2 * at - 2], lasts[i]
      local announced

      if kind == ${KINDS.window} then
        if admitted and left > 0 then
          local log, time, shares, new = logs[i], now, not own and not roomy, nil
          if shares then
            key, own, shared = budgets[i], log, 1
            if now + window > sharedUntil then sharedUntil, booked = now + window, booked or {} end
          end
          if log then
            local start, slot = starts[i], input[meter + 5]
            if last > now then time = last end
            -- A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits.
            local cramped = not roomy and not shares and start == 1 and #log > ${PREPAID_ENTRIES * LAYOUT.entry}
            if cramped or time - time % slot <= last then
              new = sub(log, start, ${-LAYOUT.entry - 1})
              if #new == ${LAYOUT.head} then reply[2 * at - 1] = time + window - now end
            else new = start == 1 and log or sub(log, start) end
            new = new .. pack('>I6I4', time, (counts[i] + 1) % ${LAYOUT.countsWrapAt})
          else
            new, reply[2 * at - 1] = pack('>I4I6I4', 0, now, 1), window
          end

          local expiry = time + window
          if not own then book(1, key, #new, expiry, grain)
          elseif expiry - expiry % grain > last + window
            or #new ~= #log and (#new < #log or #log % ${PREPAID_ENTRIES * LAYOUT.entry} == ${LAYOUT.head}) then
            book(-1, key, #log, last + window, grain)
            book(1, key, #new, expiry, grain)
          end

          local list, slot = writes[window], slots[key]
          if not list then writes[window], slots[key] = {key, new}, 2
          elseif slot then list[slot] = new
          else
            slot = #list + 2
            list[slot - 1] = key
            list[slot], slots[key] = new, slot
          end
          reply[2 * at - 2] = left - 1
          announced = left == 1 and not shares and reply[2 * at - 1]
        end
      elseif kind == ${KINDS.failure} and (own or roomy) then
        local excess = left + 1 - input[meter + 1]
        local lockMs = excess < 0 and 0 or math.min(input[meter + 6], input[meter + 5] * 2 ^ excess)
        local expiry = now + lockMs + window
        if own then book(-1, key, ${LAYOUT.lock}, last, grain) end
        book(1, key, ${LAYOUT.lock}, expiry, grain)
        call('SET', key, pack('>I4I6I6', left + 1, now + lockMs, expiry), 'PX', math.max(expiry - now, shortestTtl))
        reply[2 * at - 2], reply[2 * at - 1], announced = left + 1, lockMs, lockMs > 0 and lockMs
      elseif kind == ${KINDS.success} and own then
        book(-1, key, ${LAYOUT.lock}, last, grain)
        call('DEL', key)
        reply[2 * at - 2], announced = 0, starts[i] > now and 0
      end

      if announced then
        news = news or {}
        news[#news + 1] = {key, announced, input[meter + 1]}
      end
    end
    keyAt = keyAt + checks
  end
  step = step + 2 + checks
end

for window, list in pairs(writes) do
  local length, ttl = #list, window > shortestTtl and window or shortestTtl
  if length > 2 and (redis.VALKEY_VERSION_NUM or 0) >= 0x090100 then
    list[length + 1] = 'PX'
    list[length + 2] = ttl
    call('MSETEX', length / 2, unpack(list))
  else
    for at = 1, length, 2 do call('SET', list[at], list[at + 1], 'PX', ttl) end
  end
end
if booked then
  local ttl = settleLedger() - now
  call('SET', KEYS[1], ledger, 'PX', ttl > shortestTtl and ttl or shortestTtl)
end
-- Decisions do not depend on the news, so an ACL that forbids the channel must not fail them.
if news then redis.pcall('PUBLISH', KEYS[1] .. ':' .. input[3], cjson.encode(news)) end
reply[1] = shared
return reply
`;
