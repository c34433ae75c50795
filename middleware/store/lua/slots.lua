-- Things at once. The value is a sorted set of holders, each scored with the end of its lease.
-- It needs no room in the memory usage: there are no more holders than things being done.
local Call = require("call")

local function newCheck(meter, cost, given)
  return { meter = meter, cost = cost, holder = given.holder, key = false, room = 0, used = 0 }
end

local function read(check)
  check.used = redis.call("ZCOUNT", check.key, Call.now + 1, "+inf")
  return math.max(0, check.meter.limit - check.used)
end

local function wait(check)
  return check.meter.wait
end

-- A holder that is not there is added: it began during an outage, or Valkey has lost it.
local function renewal(check)
  local expiry = Call.now + check.meter.window
  redis.call("ZREMRANGEBYSCORE", check.key, "-inf", Call.now)
  redis.call("ZADD", check.key, expiry, check.holder)
  redis.call("PEXPIRE", check.key, Call.ttl(expiry))
end

local function charge(check)
  renewal(check)
  return wait(check)
end

local function refund(check)
  redis.call("ZREM", check.key, check.holder)
end

return { newCheck = newCheck, read = read, wait = wait, charge = charge, renewal = renewal, refund = refund }
