-- A sliding window. Call `read` first: it notes on the check what the other functions need.
local Call, MemoryUsage, Log, Writes = require("call"), require("memory_usage"), require("log"), require("writes")
local HEAD, ENTRY = Log.HEAD, Log.ENTRY
-- Room is tracked for several entries at a time, which a key may fill even past the cap.
local PREPAID = 4 * ENTRY
-- The shortest log that can have pages, the longest that needs none, and the most that may follow a mark's start.
local MAY_BE_PAGED, NEEDS_NO_PAGES, LONGEST_BACK = HEAD + 3 * ENTRY, HEAD + 12 * ENTRY, 7 * ENTRY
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

local function trackedLength(log, mark)
  return mark and Pages.trackedLength(log, mark) or #log + (HEAD - #log) % PREPAID
end

local function newCheck(meter, cost)
  return {
    meter = meter,
    cost = cost,
    key = false,
    room = 0,
    -- What a charge is dated.
    time = now,
    -- The hits in the window, or false, and where its mark is if it has pages.
    log = false,
    mark = false,
    -- Their number, the time of the first, and whether older ones have just left.
    used = 0,
    oldest = 0,
    hasAged = false,
    -- The last entry's time, running count and hits.
    newest = 0,
    count = 0,
    newestHits = 0,
    -- The length tracked in the memory usage, or false if the key has no log of its own.
    tracked = false,
  }
end

local function save(check, log, mark, newest)
  local key, meter = check.key, check.meter
  local expiry, length = newest + meter.window, mark and check.tracked
  if #log > (mark and mark + LONGEST_BACK or NEEDS_NO_PAGES) then
    log, mark = Pages.fold(key, log, mark, expiry)
    length = false
  end
  length = length or trackedLength(log, mark)
  if not check.tracked then
    MemoryUsage.track(1, key, meter, length, expiry)
  elseif length ~= check.tracked or expiry - expiry % meter.grain > check.newest + meter.window then
    MemoryUsage.track(-1, key, meter, check.tracked, check.newest + meter.window)
    MemoryUsage.track(1, key, meter, length, expiry)
  end
  check.log, check.mark, check.tracked = log, mark, length
  Writes.set(key, log, meter.window)
end

-- Gives the hits that would fit.
local function read(check, stored)
  local key, meter = check.key, check.meter
  local cutoff, log = now - meter.window, unsaved[key] or stored
  local newest, count, newestHits = Log.newest(log)
  local isOwn = newest and newest > cutoff
  if not isOwn and MemoryUsage.hasOverflowed() then
    log = require("sketches").logOf(key, meter)
    newest, count, newestHits = Log.newest(log)
  end
  if not newest or newest <= cutoff then
    check.log, check.tracked, check.used = false, false, 0
    return meter.limit
  end

  local mark = markIn(log)
  check.newest, check.count, check.newestHits = newest, count, newestHits
  check.tracked = isOwn and trackedLength(log, mark)
  local live, used, oldest = Log.since(log, cutoff, count)
  check.log, check.mark, check.hasAged = live, mark and mark - (#log - #live), #live < #log
  if mark and check.mark <= Pages.SUMMARY_IS_FIRST then
    live, used, oldest = Log.since(Pages.refill(key, log, mark, cutoff), cutoff, count)
    save(check, live, markIn(live), newest)
  end
  check.used, check.oldest = used, oldest
  return max(0, meter.limit - used)
end

-- Until the check's cost would fit or, if it does, until the oldest hit leaves.
local function wait(check)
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
local function charge(check)
  local key, meter, log, cost = check.key, check.meter, check.log, check.cost
  if cost == 0 then
    return wait(check)
  end
  local hasRoom = MemoryUsage.hasRoom(key, meter)
  if not hasRoom and not check.tracked then
    require("sketches").add(key, meter, cost)
    return (log and check.oldest or now) + meter.window - now
  end

  local time, oldest = check.time, now
  if log then
    time = max(time, check.newest)
    -- A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits.
    local isCramped = not hasRoom and not check.hasAged and #log > PREPAID
    if isCramped or check.newestHits == 0 or time - time % meter.slot <= check.newest then
      log = string.sub(log, 1, -ENTRY - 1)
    end
    oldest = #log == HEAD and time or check.oldest
    save(check, Log.append(log, time, check.count + cost), check.mark, time)
  else
    save(check, Log.first(time, cost), false, time)
  end

  local leavesIn = oldest + meter.window - now
  if check.used + cost == meter.limit then
    require("block_events").add(key, leavesIn, meter)
  end
  return leavesIn
end

return { newCheck = newCheck, save = save, read = read, wait = wait, charge = charge }
