-- Records what became of an admitted request.
--   checks     Each with the index of its `meter`, its `cost`, and its `change`: refund, failure or success.
--   chargedAt  When the request was admitted.
-- The reply has, for each check, the failures so far or 0.
local Call, Ledger, Writes = require("call"), require("ledger"), require("writes")
local stored = redis.call("MGET", unpack(KEYS))
local reply = {}

Ledger.open(stored[1])
for index, check in ipairs(Call.checks) do
  check.key, check.meter = KEYS[index + 1], Call.meters[check.meter]
  local kind = require(check.meter.kind)
  kind.read(check, stored[index + 1])
  reply[index] = kind[check.change](check, Call.chargedAt) or 0
end
Writes.finish()
return reply
