-- Bytes by the time at which they will have expired. Valkey does not tell a script that a key is gone.
local Call = require("call")

-- A table from a stored value, empty if that is missing or damaged.
local function read(packed)
  local readable, value = pcall(cmsgpack.unpack, packed or "")
  return readable and type(value) == "table" and value or {}
end

-- Drops what has expired. Gives the bytes that are left, and the first and last times at which some are due.
local function sum(dues)
  local used, firstDue, lastDue = 0, math.huge, 0
  for due, bytes in pairs(dues) do
    if due <= Call.now or bytes <= 0 then
      dues[due] = nil
    else
      used, firstDue, lastDue = used + bytes, math.min(firstDue, due), math.max(lastDue, due)
    end
  end
  return used, firstDue, lastDue
end

return { read = read, sum = sum }
