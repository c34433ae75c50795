-- Past the cap, each meter has room of its own, so that a flood of one leaves the others exact.
-- Its record, at the meter's prefix plus "~", has its sketches, and as "dues" the expiry buckets filled past the cap.
local Call, ExpiryBuckets = require("call"), require("expiry_buckets")
local SHARE_OF_CAP = 1 / 16
local opened = {}

local function open(name)
  local record = ExpiryBuckets.read(redis.call("GET", name))
  local reserve = { name = name, buckets = record.dues or {}, sketches = {} }
  reserve.used = ExpiryBuckets.sum(reserve.buckets)
  for sketchName, sketch in pairs(record.sketches or {}) do
    reserve.sketches[sketchName] = sketch.heldUntil > Call.now and sketch or nil
  end
  opened[name] = reserve
  return reserve
end

local function of(key, meter)
  if not meter.reserve then
    local name = string.match(key, "^.*:") .. "~"
    meter.reserve = opened[name] or open(name)
  end
  return meter.reserve
end

local function hasRoom(key, meter)
  return of(key, meter).used < Call.cap * SHARE_OF_CAP
end

-- What is taken back may have been tracked before the cap was reached, and so not here.
local function track(key, meter, bytes, bucket)
  local reserve = of(key, meter)
  local before = reserve.buckets[bucket] or 0
  reserve.buckets[bucket] = math.max(0, before + bytes)
  reserve.used, reserve.changed = reserve.used + reserve.buckets[bucket] - before, true
end

local function save()
  for name, reserve in pairs(opened) do
    if reserve.changed then
      local _, _, expiry = ExpiryBuckets.sum(reserve.buckets)
      for _, sketch in pairs(reserve.sketches) do
        expiry = math.max(expiry, sketch.heldUntil)
      end
      local record = cmsgpack.pack({ dues = reserve.buckets, sketches = reserve.sketches })
      redis.call("SET", name, record, "PX", Call.ttl(expiry))
    end
  end
end

return { of = of, hasRoom = hasRoom, track = track, save = save }
