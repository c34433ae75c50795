-- The bytes that all counters take. The value is "L", three doubles, and the dues as MessagePack.
-- The doubles are the dues' sum, the first due and `overflowUntil`, so that most calls need not unpack the rest.
local Call = require("call")
local SUMS = 25
local used, overflowUntil, stored, dues, reserves = 0, 0, false, nil, nil

local function unpackDues()
  dues = dues or require("dues").read(stored and string.sub(stored, SUMS + 1))
end

local function open(value)
  if value and #value > SUMS and string.sub(value, 1, 1) == "L" then
    local firstDue
    stored, used, firstDue, overflowUntil = value, struct.unpack(">ddd", value, 2)
    if firstDue <= Call.now then
      unpackDues()
      used = require("dues").sum(dues)
    end
  end
end

local function openReserves()
  reserves = reserves or require("reserves")
  return reserves
end

-- Whether a meter may have new keys, and longer ones.
local function hasRoom(key, meter)
  return used < Call.cap or openReserves().hasRoom(key, meter)
end

-- A sign of -1 takes a booking back. The allocator rounds up by at most a quarter.
local function book(sign, key, meter, length, expiry)
  local bytes = sign * (80 + 1.25 * (#key + length))
  local due = expiry - expiry % meter.grain + meter.grain
  if used >= Call.cap then
    openReserves().book(key, meter, bytes, due)
  end
  unpackDues()
  dues[due], used = (dues[due] or 0) + bytes, used + bytes
end

-- Whether a key with no log may have been counted in a sketch.
local function hasOverflowed()
  return overflowUntil > Call.now
end

local function overflowsUntil(time)
  unpackDues()
  overflowUntil = math.max(overflowUntil, time)
end

local function save()
  if dues then
    local sum, firstDue, lastDue = require("dues").sum(dues)
    local value = struct.pack(">c1dddc0", "L", sum, firstDue, overflowUntil, cmsgpack.pack(dues))
    redis.call("SET", KEYS[1], value, "PX", Call.ttl(math.max(lastDue, overflowUntil)))
  end
  if reserves then
    reserves.save()
  end
end

return {
  open = open,
  hasRoom = hasRoom,
  book = book,
  hasOverflowed = hasOverflowed,
  overflowsUntil = overflowsUntil,
  save = save,
}
