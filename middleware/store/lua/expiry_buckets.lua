-- Bytes by the time at which they will have expired. Valkey does not tell a script that a key is gone.
local Call = require("call")

-- A table from a stored value, empty if that is missing or damaged.
local function read(packed)
  local readable, value = pcall(cmsgpack.unpack, packed or "")
  return readable and type(value) == "table" and value or {}
end

-- Drops what has expired. Gives the bytes that are left, and the first and last times at which some expire.
local function sum(buckets)
  local used, firstExpiry, lastExpiry = 0, math.huge, 0
  for bucket, bytes in pairs(buckets) do
    if bucket <= Call.now or bytes <= 0 then
      buckets[bucket] = nil
    else
      used, firstExpiry, lastExpiry = used + bytes, math.min(firstExpiry, bucket), math.max(lastExpiry, bucket)
    end
  end
  return used, firstExpiry, lastExpiry
end

return { read = read, sum = sum }
