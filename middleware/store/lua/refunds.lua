-- Corrects what a window was charged.
local Log, BlockEvents, Pages, Window = require("log"), require("block_events"), require("pages"), require("window")
local HEAD, ENTRY = Log.HEAD, Log.ENTRY

-- Takes up to `hits` from the oldest entry, at position `from` or later, whose time lies in a span.
-- An emptied entry goes, unless it is the last: that one dates the key's expiry.
local function withoutHits(log, from, hits, earliest, latest)
  for at = from, #log, ENTRY do
    local time, count, held = Log.entryAt(log, at)
    if time >= earliest and time <= latest then
      local taken = math.min(hits, held)
      local goes = taken == held and at + ENTRY <= #log
      local rest = string.sub(log, 1, at - 1)
      for later = goes and at + ENTRY or at, #log, ENTRY do
        time, count = Log.entryAt(log, later)
        rest = Log.append(rest, time, count - taken)
      end
      return rest
    end
  end
  return log
end

-- What was charged at `time`, if that entry is still there. A sketch gives nothing back.
local function refund(check, time)
  if not check.tracked then
    return
  end
  local meter, log, mark = check.meter, check.log, check.mark
  if mark and Pages.summaryTime(log, mark) >= time then
    log, mark = Pages.whole(check.key, log, mark), false
  end
  local slotEnd = time - time % meter.slot + meter.slot - 1
  local refunded = withoutHits(log, mark and mark + ENTRY or HEAD + 1, check.cost, time, slotEnd)
  if refunded ~= log then
    Window.save(check, refunded, mark, check.newest)
    if check.used >= meter.limit then
      BlockEvents.add(check.key, 0, meter)
    end
  end
end

-- Whether or not it fits, but never so far that the count would wrap around.
local function charge(check)
  check.cost = math.min(check.cost, 2 ^ 32 - 1 - check.used)
  Window.charge(check)
end

return { refund = refund, charge = charge }
