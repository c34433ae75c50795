-- An account's lockout. The value is its failures (4 bytes), the lock's end (6) and its expiry (6).
-- Attempts whose outcome is not yet known are at the key plus "+": their number (4) and their expiry (6).
-- They may all fail, so no more run at once than there are failures left.
local Call, MemoryUsage, BlockEvents = require("call"), require("memory_usage"), require("block_events")
local LOCK_LENGTH, PENDING_LENGTH, TRACKED_LENGTH = 16, 10, 44
-- For attempts whose process has died.
local PENDING_FOR = 30000
local now = Call.now

local function newCheck(meter, cost)
  return {
    meter = meter,
    cost = cost,
    key = false,
    room = 0,
    failures = 0,
    lockedUntil = 0,
    expiry = 0,
    pending = 0,
    pendingUntil = 0,
  }
end

-- Gives the attempts that may start, or -1 during a lock. An earlier check of this call may have changed the values.
local function read(check)
  local lock, pending = unpack(redis.call("MGET", check.key, check.key .. "+"))
  check.failures, check.lockedUntil, check.expiry, check.pending, check.pendingUntil = 0, 0, 0, 0, 0
  if lock and #lock == LOCK_LENGTH and struct.unpack(">I6", lock, 11) > now then
    check.failures, check.lockedUntil, check.expiry = struct.unpack(">I4I6I6", lock)
  end
  if pending and #pending == PENDING_LENGTH and struct.unpack(">I6", pending, 5) > now then
    check.pending, check.pendingUntil = struct.unpack(">I4I6", pending)
  end
  if check.lockedUntil > now then
    return -1
  end
  return math.max(0, math.max(1, check.meter.limit - check.failures) - check.pending)
end

-- Zero if only pending attempts are in the way.
local function wait(check)
  return math.max(0, check.lockedUntil - now)
end

local function setPending(check, pending, expiry)
  if pending > 0 then
    redis.call("SET", check.key .. "+", struct.pack(">I4I6", pending, expiry), "PX", Call.ttl(expiry))
  else
    redis.call("DEL", check.key .. "+")
  end
end

local function charge(check)
  if check.cost > 0 then
    setPending(check, check.pending + check.cost, now + PENDING_FOR)
  end
  return 0
end

local function refund(check)
  setPending(check, check.pending - check.cost, check.pendingUntil)
end

local function untrack(check)
  if check.failures > 0 then
    MemoryUsage.track(-1, check.key, check.meter, TRACKED_LENGTH, check.expiry)
  end
end

-- Gives the failures so far, or 0 if there is no room to count them.
local function failure(check)
  local key, meter, failures = check.key, check.meter, check.failures + 1
  if failures == 1 and not MemoryUsage.hasRoom(key, meter) then
    return 0
  end
  local excess = failures - meter.limit
  local lockFor = excess < 0 and 0 or math.min(meter.maxLock, meter.firstLock * 2 ^ excess)
  local expiry = now + lockFor + meter.window
  untrack(check)
  MemoryUsage.track(1, key, meter, TRACKED_LENGTH, expiry)
  redis.call("SET", key, struct.pack(">I4I6I6", failures, now + lockFor, expiry), "PX", Call.ttl(expiry))
  if lockFor > 0 then
    BlockEvents.add(key, lockFor, meter)
  end
  return failures
end

local function success(check)
  if check.failures > 0 then
    untrack(check)
    redis.call("DEL", check.key)
  end
  if check.lockedUntil > now then
    BlockEvents.add(check.key, 0, check.meter)
  end
end

return {
  newCheck = newCheck,
  read = read,
  wait = wait,
  charge = charge,
  refund = refund,
  failure = failure,
  success = success,
}
