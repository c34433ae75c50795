-- Decides a batch of requests, in order. A request is charged to all of its checks or, if one has no room, to none.
--   runs   For each run of like requests, their `count` and their `checks`: the index of a `meter`, a `cost`,
--          and any `holder` or `receipt`.
-- The reply is the time, 1 if a sketch was charged, then `left` and `waitMs` for each check, as in `Verdict`.
local Call, MemoryUsage, Writes = require("call"), require("memory_usage"), require("writes")
local KEYS = KEYS
local stored = redis.call("MGET", unpack(KEYS))
local reply, keyAt = { Call.now, 0, 0, 0 }, 1

local function decide(checks, kinds)
  local admitted = true
  for index = 1, #checks do
    local check = checks[index]
    check.key = KEYS[keyAt + index]
    check.room = kinds[index].read(check, stored[keyAt + index])
    admitted = admitted and (check.room >= check.cost or check.meter.shadow)
  end
  for index = 1, #checks do
    local check = checks[index]
    local fits = check.room >= check.cost
    keyAt = keyAt + 1
    reply[2 * keyAt - 1] = fits and not admitted and check.room or check.room - check.cost
    reply[2 * keyAt] = fits and admitted and kinds[index].charge(check) or kinds[index].wait(check)
  end
end

MemoryUsage.open(stored[1])
for _, run in ipairs(Call.runs) do
  local checks, kinds = run.checks, {}
  for index, given in ipairs(checks) do
    local meter = Call.meters[given.meter]
    kinds[index] = require(given.receipt and "receipts" or meter.kind)
    checks[index] = kinds[index].newCheck(meter, given.cost, given)
  end
  for _ = 1, run.count do
    decide(checks, kinds)
  end
end
Writes.finish()
reply[2] = Call.overflowed and 1 or 0
return reply
