-- The bytes that all counters take. The value is "L", three doubles, and the buckets as MessagePack.
-- The doubles are their sum, the first expiry and `overflowUntil`, so that most calls need not unpack the rest.
local Call = require("call")
local SUMS = 25
local used, overflowUntil, stored, buckets, reserves = 0, 0, false, nil, nil

local function unpackBuckets()
  buckets = buckets or require("expiry_buckets").read(stored and string.sub(stored, SUMS + 1))
end

local function open(value)
  if value and #value > SUMS and string.sub(value, 1, 1) == "L" then
    local firstExpiry
    stored, used, firstExpiry, overflowUntil = value, struct.unpack(">ddd", value, 2)
    if firstExpiry <= Call.now then
      unpackBuckets()
      used = require("expiry_buckets").sum(buckets)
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

-- A sign of -1 takes them off again. The allocator rounds up by at most a quarter.
local function track(sign, key, meter, length, expiry)
  local bytes = sign * (80 + 1.25 * (#key + length))
  local bucket = expiry - expiry % meter.grain + meter.grain
  if used >= Call.cap then
    openReserves().track(key, meter, bytes, bucket)
  end
  unpackBuckets()
  buckets[bucket], used = (buckets[bucket] or 0) + bytes, used + bytes
end

-- Whether a key with no log may have been counted in a sketch.
local function hasOverflowed()
  return overflowUntil > Call.now
end

local function overflowsUntil(time)
  unpackBuckets()
  overflowUntil = math.max(overflowUntil, time)
end

local function save()
  if buckets then
    local sum, firstExpiry, lastExpiry = require("expiry_buckets").sum(buckets)
    local value = struct.pack(">c1dddc0", "L", sum, firstExpiry, overflowUntil, cmsgpack.pack(buckets))
    redis.call("SET", KEYS[1], value, "PX", Call.ttl(math.max(lastExpiry, overflowUntil)))
  end
  if reserves then
    reserves.save()
  end
end

return {
  open = open,
  hasRoom = hasRoom,
  track = track,
  hasOverflowed = hasOverflowed,
  overflowsUntil = overflowsUntil,
  save = save,
}
