-- A window whose charge leaves a receipt, so that it can be corrected or sent again without counting twice.
-- The receipt is at the window's key plus "." and its ID. It holds the amount (4 bytes) and the time of the charge (6).
local Call, Window = require("call"), require("window")
local LARGEST = 2 ^ 32 - 1
-- For a charge that is final. It covers a retry after an outage.
local KEPT_FOR = 300000

local function newCheck(meter, cost, given)
  local check = Window.newCheck(meter, cost)
  check.given = given
  return check
end

local function nameOf(check)
  return check.key .. "." .. check.given.receipt.id
end

local function write(check, amount, time, ...)
  local keptFor = check.given.receipt.isOpen and check.meter.window + check.meter.slot or KEPT_FOR
  local value = struct.pack(">I4I6", amount, time)
  return redis.call("SET", nameOf(check), value, "PX", Call.ttl(Call.now + keptFor), ...)
end

-- A call that timed out may arrive after its own correction.
local function charge(check)
  return write(check, check.cost, Call.now, "NX") and Window.charge(check) or Window.wait(check)
end

-- Brings the charge to `given.total`. With no receipt, a confirmed charge has been flushed or has aged out, so there is
-- nothing to give back. Any other never arrived, and is dated `given.ageMs` ago.
local function total(check)
  local given, stored, Refunds = check.given, redis.call("GET", nameOf(check)), require("refunds")
  local wanted, charged, time = math.min(given.total, LARGEST), check.cost, Call.now
  if stored then
    charged, time = struct.unpack(">I4I6", stored)
  elseif not given.isConfirmed then
    charged, time = 0, math.max(Call.now - given.ageMs, check.newest)
    check.time = time
  end
  check.cost = math.abs(wanted - charged)
  if wanted > charged then
    Refunds.charge(check)
  elseif wanted < charged and stored then
    Refunds.refund(check, time)
  end
  write(check, wanted, time)
end

return { newCheck = newCheck, read = Window.read, wait = Window.wait, charge = charge, total = total }
