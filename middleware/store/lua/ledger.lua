-- The bytes that all counters take. The value is "L", three doubles, and the dues as MessagePack.
-- The doubles are the dues' sum, the first due and `overflowUntil`, so that most calls need not unpack the rest.
local Call = require("call")
local SUMS = 25
-- Until `overflowUntil`, a key with no log may have been counted in a sketch.
local Ledger = { overflowUntil = 0 }
local used, stored, dues, reserves = 0, false, nil, nil

local function unpackDues()
  dues = dues or require("dues").unpack(stored and string.sub(stored, SUMS + 1))
end

function Ledger.open(value)
  if value and #value > SUMS and string.sub(value, 1, 1) == "L" then
    local firstDue
    stored, used, firstDue, Ledger.overflowUntil = value, struct.unpack(">ddd", value, 2)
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
function Ledger.hasRoom(key, meter)
  return used < Call.cap or openReserves().hasRoom(key, meter)
end

-- A sign of -1 takes a booking back. The allocator rounds up by at most a quarter.
function Ledger.book(sign, key, meter, length, expiry)
  local bytes = sign * (80 + 1.25 * (#key + length))
  local due = expiry - expiry % meter.grain + meter.grain
  if used >= Call.cap then
    openReserves().book(key, meter, bytes, due)
  end
  unpackDues()
  dues[due], used = (dues[due] or 0) + bytes, used + bytes
end

function Ledger.overflowsUntil(time)
  unpackDues()
  Ledger.overflowUntil = math.max(Ledger.overflowUntil, time)
end

function Ledger.save()
  if dues then
    local sum, firstDue, lastDue = require("dues").sum(dues)
    local value = struct.pack(">c1dddc0", "L", sum, firstDue, Ledger.overflowUntil, cmsgpack.pack(dues))
    redis.call("SET", KEYS[1], value, "PX", Call.ttl(math.max(lastDue, Ledger.overflowUntil)))
  end
  if reserves then
    reserves.save()
  end
end

return Ledger
