import { EXCEEDED, KEY_PREFIX, PREPAID_ENTRIES, SHARED_BUDGETS } from "./meter.ts";

/** Bytes in use, grouped by when they expire. Valkey does not tell a script that a key has expired. */
export const LEDGER_KEY = `${KEY_PREFIX}ledger`;

/**
 * Decides a batch of requests, each one atomically and in order.
 *
 * KEYS: the ledger, then each check's key. ARGV: the time ("" for Valkey's own), the cap in bytes, and JSON
 * of `[meters, plan]`, where the plan gives each request's number of checks and then their meters' positions.
 * Reply: 1 if shared budgets were used, then per request 1 if admitted, and each check's `left` and `waitMs`.
 *
 * A window's value is its total (5 bytes), then entries of time (6) and count (4), oldest first.
 * A lock's value is its failures (4), its end (6) and its expiry (6).
 *
 * The shebang makes Valkey refuse the script when it is full; without it, a script writes past `maxmemory`.
 */
export const DECIDE_SCRIPT = `#!lua
local pack, unpackAt, floor, max, sub = struct.pack, struct.unpack, math.floor, math.max, string.sub
local HEAD, ENTRY, LOCK_BYTES = 5, 10, 16
local PREPAID = HEAD + ${PREPAID_ENTRIES} * ENTRY

local now, shortestTtl = tonumber(ARGV[1]), 60000 -- an injected clock may run slower than expiry does
if not now then
  local time = redis.call('TIME')
  now, shortestTtl = time[1] * 1000 + floor(time[2] / 1000), 1
end
local cap = tonumber(ARGV[2])
local input = cjson.decode(ARGV[3])
local meters, plan = input[1], input[2]

local values, expiries, changed = {}, {}, {}
for index, value in ipairs(redis.call('MGET', unpack(KEYS))) do values[KEYS[index]] = value end

local ledger, used, sharedUntil, ledgerChanged, shared = {}, 0, 0, false, 0
local readable, storedUntil, stored = pcall(cmsgpack.unpack, values[KEYS[1]] or '')
if readable and type(stored) == 'table' then
  sharedUntil = storedUntil
  for due, bytes in pairs(stored) do
    if due > now and bytes > 0 then ledger[due], used = bytes, used + bytes end
  end
end

local function size(key, value)
  return 80 + floor(1.25 * (#key + max(#value, PREPAID))) -- the allocator rounds up by at most a quarter
end

local function book(meter, expiry, bytes)
  local due = (floor(expiry / meter.grain) + 1) * meter.grain
  if due <= now then return end
  bytes = max(bytes, -(ledger[due] or 0))
  ledger[due], used, ledgerChanged = (ledger[due] or 0) + bytes, used + bytes, true
end

local function expiryOf(meter, value)
  if meter.kind ~= 'window' then return (unpackAt('>I6', value, 11)) end
  return unpackAt('>I6', value, #value - ENTRY + 1) + meter.windowMs
end

local function read(meter, key)
  local value = values[key]
  if value == nil then
    value = redis.call('MGET', key)[1]
    values[key] = value
  end
  if not value then return nil end
  if meter.kind == 'window' then
    if #value < HEAD + ENTRY or #value % ENTRY ~= HEAD then return nil end
  elseif #value ~= LOCK_BYTES then return nil end
  return expiryOf(meter, value) > now and value or nil
end

local function write(meter, key, old, new, expiry)
  if old then book(meter, expiryOf(meter, old), -size(key, old)) end
  if new then book(meter, expiry, size(key, new)) end
  if not expiries[key] then changed[#changed + 1] = key end
  values[key], expiries[key] = new, expiry
end

local function sharedKey(key)
  return string.match(key, '^.*:') .. '~' .. tonumber(sub(redis.sha1hex(key), 1, 4), 16) % ${SHARED_BUDGETS}
end

-- The hits still in the window, and where the first of them is.
local function live(meter, log)
  if not log then return 0, HEAD + 1 end
  local total, at = unpackAt('>I5', log)
  while at < #log do
    local time, count = unpackAt('>I6I4', log, at)
    if time + meter.windowMs > now then break end
    total, at = total - count, at + ENTRY
  end
  return total, at
end

local function nextRoomIn(meter, log, total, at)
  while log and at < #log do
    local time, count = unpackAt('>I6I4', log, at)
    total, at = total - count, at + ENTRY
    if total < meter.limit then return time + meter.windowMs - now end
  end
  return 0
end

-- A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits.
local function withHit(meter, log, total, at, mayGrow)
  if total == 0 then return pack('>I5I6I4', 1, now, 1), now end
  local last, count = unpackAt('>I6I4', log, #log - ENTRY + 1)
  local time = max(now, last)
  local cramped = not mayGrow and at == HEAD + 1 and #log >= PREPAID
  if cramped or floor(time / meter.slotMs) == floor(last / meter.slotMs) then
    return pack('>I5', total + 1) .. sub(log, at, -ENTRY - 1) .. pack('>I6I4', time, count + 1), time
  end
  return pack('>I5', total + 1) .. sub(log, at) .. pack('>I6I4', time, 1), time
end

local function hit(meter, key, own, log, total, at, roomy)
  local shares = not own and not roomy
  if shares then
    key = sharedKey(key)
    own = read(meter, key)
    shared, sharedUntil = 1, max(sharedUntil, now + meter.windowMs)
  end
  local new, time = withHit(meter, log, total, at, roomy or shares)
  write(meter, key, own, new, time + meter.windowMs)
  return meter.limit - total - 1, nextRoomIn(meter, new, total + 1, HEAD + 1)
end

local function fail(meter, key, lock, failures, roomy)
  if not lock and not roomy then return 0, 0 end
  local excess = failures + 1 - meter.limit
  local lockMs = excess < 0 and 0 or math.min(meter.maxLockMs, meter.firstLockMs * 2 ^ excess)
  local expiry = now + lockMs + meter.windowMs
  write(meter, key, lock, pack('>I4I6I6', failures + 1, now + lockMs, expiry), expiry)
  return failures + 1, lockMs
end

local reply, out, step, keyAt = {0}, 1, 1, 1
local owns, logs, totals, starts, waits = {}, {}, {}, {}, {}
while step <= #plan do
  local checks, admitted, roomy = plan[step], true, used < cap
  for i = 1, checks do
    local meter, key = meters[plan[step + i]], KEYS[keyAt + i]
    local own, wait = read(meter, key), 0
    if meter.kind == 'window' then
      -- A key with no log of its own may have been counted in a shared budget.
      local log = own or ((sharedUntil > now or not roomy) and read(meter, sharedKey(key))) or nil
      local total, at = live(meter, log)
      if total >= meter.limit then wait = nextRoomIn(meter, log, total, at) end
      logs[i], totals[i], starts[i] = log, total, at
    else
      local failures, lockedUntil = 0, 0
      if own then failures, lockedUntil = unpackAt('>I4I6', own) end
      if meter.kind == 'lock' then wait = max(0, lockedUntil - now) end
      totals[i] = failures
    end
    owns[i], waits[i] = own, wait
    if wait > 0 and not meter.shadow then admitted = false end
  end

  out = out + 1
  reply[out] = admitted and 1 or 0
  for i = 1, checks do
    local meter, key = meters[plan[step + i]], KEYS[keyAt + i]
    local left, wait = totals[i], waits[i]
    if wait > 0 then left = ${EXCEEDED}
    elseif meter.kind == 'window' and admitted then
      left, wait = hit(meter, key, owns[i], logs[i], totals[i], starts[i], roomy)
    elseif meter.kind == 'window' then
      left, wait = meter.limit - totals[i], nextRoomIn(meter, logs[i], totals[i], starts[i])
    elseif meter.kind == 'failure' then left, wait = fail(meter, key, owns[i], totals[i], roomy)
    elseif meter.kind == 'success' then
      if owns[i] then write(meter, key, owns[i], false, now) end
      left = 0
    end
    reply[out + 1], reply[out + 2], out = left, wait, out + 2
  end
  step, keyAt = step + checks + 1, keyAt + checks
end

local function store(key, value, expiry)
  redis.call('SET', key, value, 'PX', max(expiry - now, shortestTtl))
end

for _, key in ipairs(changed) do
  if values[key] then store(key, values[key], expiries[key]) else redis.call('DEL', key) end
end
if ledgerChanged then
  local lastDue = sharedUntil
  for due in pairs(ledger) do lastDue = max(lastDue, due) end
  store(KEYS[1], cmsgpack.pack(sharedUntil, ledger), lastDue)
end
reply[1] = shared
return reply
`;
