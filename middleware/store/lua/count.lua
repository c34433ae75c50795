-- Reads keys for an operator. It writes nothing.
--   checks  Each with the index of its `meter`.
-- The reply has, for each check, what is used and how long it is blocked.
local Call, Lock, Log, Pages = require("call"), require("lock"), require("log"), require("pages")
local counters, reply = {}, {}

function counters.window(key, meter)
  local log = redis.call("MGET", key)[1]
  local newest, count = Log.newest(log)
  if not newest or newest + meter.window <= Call.now then
    return 0, 0
  end
  local mark = Pages.markIn(log)
  local live, used = Log.since(mark and Pages.whole(key, log, mark) or log, Call.now - meter.window, count)
  return used, used < meter.limit and 0 or Log.leaving(live, count, meter.limit - 1) + meter.window - Call.now
end

function counters.lock(key, meter)
  local check = Lock.newCheck(meter, 0)
  check.key = key
  Lock.read(check)
  return check.failures, Lock.wait(check)
end

function counters.slots(key, meter)
  local check = { key = key, meter = meter }
  local room = require("slots").read(check)
  return check.used, room > 0 and 0 or meter.wait
end

for index, given in ipairs(Call.checks) do
  local meter = Call.meters[given.meter]
  reply[index] = { counters[meter.kind](KEYS[index + 1], meter) }
end
return reply
