-- Past the cap, each meter has room of its own, so that a flood of one leaves the others exact.
-- Its record, at the meter's prefix plus "~", has the dues booked while the cap was reached, and its sketches.
local Call, Dues = require("call"), require("dues")
local SHARE_OF_CAP = 1 / 16
local opened = {}

local function open(name)
  local record = Dues.read(redis.call("GET", name))
  local reserve = { name = name, dues = record.dues or {}, sketches = {} }
  reserve.used = Dues.sum(reserve.dues)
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

-- What is taken back may have been booked before the cap was reached, and so not here.
local function book(key, meter, bytes, due)
  local reserve = of(key, meter)
  local before = reserve.dues[due] or 0
  reserve.dues[due] = math.max(0, before + bytes)
  reserve.used, reserve.changed = reserve.used + reserve.dues[due] - before, true
end

local function save()
  for name, reserve in pairs(opened) do
    if reserve.changed then
      local _, _, expiry = Dues.sum(reserve.dues)
      for _, sketch in pairs(reserve.sketches) do
        expiry = math.max(expiry, sketch.heldUntil)
      end
      local record = cmsgpack.pack({ dues = reserve.dues, sketches = reserve.sketches })
      redis.call("SET", name, record, "PX", Call.ttl(expiry))
    end
  end
end

return { of = of, hasRoom = hasRoom, book = book, save = save }
