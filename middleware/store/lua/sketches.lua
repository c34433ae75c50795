-- Counts the keys for which a meter has no room, in count-min sketches: each key has two cells, and its count is
-- the smaller. That can be too high, and never too low. A meter starts a new sketch once a window, and all of a
-- sketch's hits are held until a window after its last.
local Call, MemoryUsage, Log, Reserves = require("call"), require("memory_usage"), require("log"), require("reserves")
local SHARE_OF_CAP = 1 / 32

local function cellsOf(hash, sketch)
  local one, other = tonumber(string.sub(hash, 1, 8), 16), tonumber(string.sub(hash, 9, 16), 16)
  return "#" .. one % sketch.cells, "#" .. other % sketch.cells
end

local function readCells(name, sketch, hash)
  local width, one, other = "u" .. sketch.bits, cellsOf(hash, sketch)
  return unpack(redis.call("BITFIELD", name, "GET", width, one, "GET", width, other))
end

-- The key's hits as a log, or false.
local function logOf(key, meter)
  local reserve, hash, entries = Reserves.of(key, meter), redis.sha1hex(key), {}
  for name, sketch in pairs(reserve.sketches) do
    local hits = math.min(readCells(name, sketch, hash))
    if hits > 0 then
      entries[#entries + 1] = { time = math.min(Call.now, sketch.heldUntil - meter.window), hits = hits }
    end
  end
  table.sort(entries, function(one, other)
    return one.time < other.time
  end)

  -- firsthop 0.1.0 counts such keys in 256 logs for each meter.
  local shared = redis.call("GET", reserve.name .. string.sub(hash, 1, 2))
  local log = Log.newest(shared) and shared
  for _, entry in ipairs(entries) do
    local newest, count = Log.newest(log)
    log = log and Log.append(log, math.max(entry.time, newest), count + entry.hits)
      or Log.first(entry.time, entry.hits)
  end
  return log
end

local function current(reserve, meter)
  local bits = meter.limit < 2 ^ 8 and 8 or meter.limit < 2 ^ 16 and 16 or 32
  local bytes = 4 * math.ceil(Call.cap * SHARE_OF_CAP / 4)
  local name = table.concat({ reserve.name, math.floor(Call.now / meter.window), bits, bytes }, ".")
  if not reserve.sketches[name] then
    -- All at once, as a string that grows is given as much again to spare.
    redis.call("SETRANGE", name, bytes - 1, "\0")
    reserve.sketches[name] = { bits = bits, cells = 8 * bytes / bits, heldUntil = 0 }
  end
  return name, reserve.sketches[name]
end

local function add(key, meter, hits)
  local reserve, hash = Reserves.of(key, meter), redis.sha1hex(key)
  local name, sketch = current(reserve, meter)
  if sketch.heldUntil < Call.now + meter.window then
    -- A little longer than is needed, so that the records need not be written for each hit.
    sketch.heldUntil, reserve.changed = Call.now + meter.window + math.floor(meter.window / 100), true
    redis.call("PEXPIRE", name, Call.ttl(sketch.heldUntil))
    MemoryUsage.overflowsUntil(sketch.heldUntil)
  end

  -- A cell that other keys have raised past the new count is left as it is.
  local inOne, inOther = readCells(name, sketch, hash)
  local count, width = math.min(math.min(inOne, inOther) + hits, 2 ^ sketch.bits - 1), "u" .. sketch.bits
  local one, other = cellsOf(hash, sketch)
  redis.call("BITFIELD", name, "SET", width, one, math.max(inOne, count), "SET", width, other, math.max(inOther, count))
  Call.overflowed = true
end

return { logOf = logOf, add = add }
