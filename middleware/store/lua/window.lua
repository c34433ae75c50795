-- A sliding window. `read` notes on the check what the other functions need:
--   log, mark      The hits in the window, or false, and where its mark is if it has pages.
--   used, oldest   Their number and the time of the first, and `hasAged` if older ones have just left.
--   newest, count  The last entry, and `isEmptied` if a refund has left it no hits.
--   booked         The length booked in the ledger, or false if the key has no log of its own.
local Call, Ledger, Log, Writes = require("call"), require("ledger"), require("log"), require("writes")
local HEAD, ENTRY = Log.HEAD, Log.ENTRY
-- Room is booked for several entries at a time, which a key may fill even past the cap.
local PREPAID = 4 * ENTRY
-- The shortest log that can have pages, and the longest that needs none.
local MAY_BE_PAGED, NEEDS_NO_PAGES = HEAD + 3 * ENTRY, HEAD + 12 * ENTRY
local Window = {}
local now, unsaved, max = Call.now, Writes.logs, math.max
-- Set up by the first log that is long enough to need it.
local Pages

local function markIn(log)
  if #log < MAY_BE_PAGED then
    return false
  end
  Pages = Pages or require("pages")
  return Pages.markIn(log)
end

local function bookedLength(log, mark)
  return mark and Pages.bookedLength(log, mark) or #log + (HEAD - #log) % PREPAID
end

local function save(check, log, mark, newest)
  local key, meter = check.key, check.meter
  local expiry = newest + meter.window
  if mark or #log > NEEDS_NO_PAGES then
    log, mark = Pages.fold(key, log, mark, expiry)
  end
  local length = bookedLength(log, mark)
  if not check.booked then
    Ledger.book(1, key, meter, length, expiry)
  elseif length ~= check.booked or expiry - expiry % meter.grain > check.newest + meter.window then
    Ledger.book(-1, key, meter, check.booked, check.newest + meter.window)
    Ledger.book(1, key, meter, length, expiry)
  end
  check.log, check.mark, check.booked = log, mark, length
  Writes.set(key, log, meter.window)
end

-- Gives the hits that would fit.
function Window.read(check, stored)
  local key, meter = check.key, check.meter
  local cutoff, log = now - meter.window, unsaved[key] or stored
  local newest, count, isEmptied = Log.newest(log)
  local isOwn = newest and newest > cutoff
  if not isOwn and Ledger.overflowUntil > now then
    log = require("sketches").logOf(key, meter)
    newest, count, isEmptied = Log.newest(log)
  end
  if not newest or newest <= cutoff then
    check.log, check.booked, check.used = false, false, 0
    return meter.limit
  end

  local mark, length, tookPages = markIn(log), #log, false
  check.newest, check.count, check.isEmptied = newest, count, isEmptied
  check.booked = isOwn and bookedLength(log, mark)
  if mark then
    log, tookPages = Pages.refill(key, log, mark, cutoff)
  end
  log, check.used, check.oldest = Log.since(log, cutoff, count)
  check.hasAged = tookPages or #log < length
  if mark and check.hasAged then
    mark = markIn(log)
  end
  check.log, check.mark = log, mark
  if tookPages then
    save(check, log, mark, newest)
  end
  return max(0, meter.limit - check.used)
end

-- Until the check's cost would fit or, if it does, until the oldest hit leaves.
function Window.wait(check)
  local meter, log = check.meter, check.log
  if not log or check.cost > meter.limit then
    return check.cost > meter.limit and meter.window or 0
  end
  local time, at = Log.leaving(log, check.count, meter.limit - check.cost)
  if at + ENTRY == check.mark then
    time = Log.leaving(Pages.whole(check.key, log, check.mark), check.count, meter.limit - check.cost)
  end
  return time + meter.window - now
end

-- Gives the time until the oldest hit leaves.
function Window.charge(check)
  local key, meter, log, cost = check.key, check.meter, check.log, check.cost
  local hasRoom = Ledger.hasRoom(key, meter)
  if not hasRoom and not check.booked then
    require("sketches").add(key, meter, cost)
    return (log and check.oldest or now) + meter.window - now
  end

  local time, oldest = now, now
  if log then
    time = max(now, check.newest)
    -- A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits.
    local isCramped = not hasRoom and not check.hasAged and #log > PREPAID
    if isCramped or check.isEmptied or time - time % meter.slot <= check.newest then
      log = Log.withoutNewest(log)
    end
    oldest = #log == HEAD and time or check.oldest
    save(check, Log.append(log, time, check.count + cost), check.mark, time)
  else
    save(check, Log.first(now, cost), false, now)
  end

  local wait = oldest + meter.window - now
  if check.used + cost == meter.limit then
    require("news").add(key, wait, meter)
  end
  return wait
end

-- Gives back what was charged at `time`, if that entry is still there. A sketch gives nothing back.
function Window.refund(check, time)
  if not check.booked then
    return
  end
  local meter, log, mark = check.meter, check.log, check.mark
  if mark and Pages.summaryTime(log, mark) >= time then
    log, mark = Pages.whole(check.key, log, mark), false
  end
  local slotEnd = time - time % meter.slot + meter.slot - 1
  local refunded = Log.withoutHits(log, mark and mark + ENTRY or HEAD + 1, check.cost, time, slotEnd)
  if refunded ~= log then
    save(check, refunded, mark, check.newest)
    if check.used >= meter.limit then
      require("news").add(check.key, 0, meter)
    end
  end
end

-- The hits in the window, and the wait if they fill it. Writes nothing.
function Window.count(check, log)
  local meter, newest, count = check.meter, Log.newest(log)
  if not newest or newest + meter.window <= now then
    return 0, 0
  end
  local mark = markIn(log)
  local live, used = Log.since(mark and Pages.whole(check.key, log, mark) or log, now - meter.window, count)
  return used, used < meter.limit and 0 or Log.leaving(live, count, meter.limit - 1) + meter.window - now
end

return Window
