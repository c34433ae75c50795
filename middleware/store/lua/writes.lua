-- New logs wait here until the call ends, as one command for many keys is much cheaper than one for each.
local Call, MemoryUsage = require("call"), require("memory_usage")
-- `logs` has the latest of each key.
local logs, keysByWindow = {}, {}

local function set(key, log, window)
  if not logs[key] then
    local keys = keysByWindow[window]
    if keys then
      keys[#keys + 1] = key
    else
      keysByWindow[window] = { key }
    end
  end
  logs[key] = log
end

local function setAll(keys, ttl)
  if #keys == 1 or (redis.VALKEY_VERSION_NUM or 0) < 0x090100 then
    for _, key in ipairs(keys) do
      redis.call("SET", key, logs[key], "PX", ttl)
    end
    return
  end
  local arguments = {}
  for index = 1, #keys do
    arguments[2 * index - 1] = keys[index]
    arguments[2 * index] = logs[keys[index]]
  end
  arguments[2 * #keys + 1] = "PX"
  arguments[2 * #keys + 2] = ttl
  redis.call("MSETEX", #keys, unpack(arguments))
end

local function finish()
  for window, keys in pairs(keysByWindow) do
    setAll(keys, Call.ttl(Call.now + window))
  end
  MemoryUsage.save()
  if Call.blockEvents then
    require("block_events").publish()
  end
end

return { logs = logs, set = set, finish = finish }
