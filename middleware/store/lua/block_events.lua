-- Tells every replica of blocks that start and end.
local Call = require("call")

-- A wait of 0 lifts a block.
local function add(key, wait, meter)
  Call.blockEvents = Call.blockEvents or {}
  Call.blockEvents[#Call.blockEvents + 1] = { key, wait, meter.limit }
end

-- Decisions do not depend on these events, so an ACL that forbids the channel must not fail them.
local function publish()
  redis.pcall("PUBLISH", KEYS[1] .. ":" .. Call.database, cjson.encode(Call.blockEvents))
end

return { add = add, publish = publish }
