-- Reads keys for an operator. It writes nothing, so a full Valkey runs it too.
--   checks  Each with the index of its `meter`.
-- The reply has, for each check, what is used and how long it is blocked.
local Call = require("call")
local reply = {}

for index, check in ipairs(Call.checks) do
  check.key, check.meter = KEYS[index + 1], Call.meters[check.meter]
  reply[index] = { require(check.meter.kind).count(check, redis.call("MGET", check.key)[1]) }
end
return reply
