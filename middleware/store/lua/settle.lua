-- Records what became of an admitted request.
--   checks     Each with the index of its `meter`, its `cost`, any `holder` or `receipt`, its kind of `change`,
--              and the other fields of a `Change`.
--   chargedAt  When the request was admitted.
-- The reply has, for each check, the failures so far or 0.
local Call, MemoryUsage, Writes = require("call"), require("memory_usage"), require("writes")
local stored = redis.call("MGET", unpack(KEYS))
local reply = {}

MemoryUsage.open(stored[1])
for index, given in ipairs(Call.checks) do
  local meter = Call.meters[given.meter]
  local kind = require(given.receipt and "receipts" or meter.kind)
  local check = kind.newCheck(meter, given.cost, given)
  check.key = KEYS[index + 1]
  kind.read(check, stored[index + 1])
  local changes = meter.kind == "window" and not given.receipt and require("refunds") or kind
  reply[index] = changes[given.change](check, Call.chargedAt) or 0
end
Writes.finish()
return reply
