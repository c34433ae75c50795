-- Keeps a long log's value short, so that a hit costs the same at any limit. The middle of the log is moved to
-- a list at the key plus "+", a page at a time, and comes back a page at a time as it gets to the front:
--
--   value:  head | front entries | summary | mark | back entries
--   list:                          page, page, page…
--
-- The summary repeats the last entry of the list, and so stands for all of its hits. The mark has no hits.
-- To a limiter that knows no pages, the value is thus a sound log that holds the middle's hits too long.
local Call, Log = require("call"), require("log")
local HEAD, ENTRY = Log.HEAD, Log.ENTRY
local PAGE = 6 * ENTRY
-- In place of a time, the mark has these bytes and the number of pages tracked in the memory usage (2 bytes).
local MARK = "\0\255\255\255"
local SUMMARY_IS_FIRST = HEAD + ENTRY + 1
-- A value at its longest, and the list's own key and bookkeeping.
local FIXED_LENGTH = 400
local find, decode, sub = string.find, struct.unpack, string.sub

local function markIn(log)
  local at = find(log, MARK, SUMMARY_IS_FIRST, true)
  -- Counts can spell the same bytes, but never at the start of an entry.
  while at and at % ENTRY ~= HEAD + 1 do
    at = find(log, MARK, at + 1, true)
  end
  return at
end

local function trackedPages(log, mark)
  return (decode(">I2", log, mark + #MARK))
end

local function trackedLength(log, mark)
  return FIXED_LENGTH + PAGE * trackedPages(log, mark)
end

local function summaryTime(log, mark)
  return (decode(">I6", log, mark - ENTRY))
end

-- Puts entries before the summary, which goes once it stands for no more. If the list is lost, the summary stays.
local function unfold(log, mark, entries)
  local front, summary = sub(log, 1, mark - ENTRY - 1), sub(log, mark - ENTRY, mark - 1)
  if entries == "" or sub(entries, -ENTRY) == summary then
    return front .. sub(entries, 1, -ENTRY - 1) .. summary .. sub(log, mark + ENTRY)
  end
  return front .. entries .. sub(log, mark - ENTRY)
end

-- Every entry. It reads the whole list, which an ordinary hit never needs.
local function whole(key, log, mark)
  return unfold(log, mark, table.concat(redis.call("LRANGE", key .. "+", 0, -1)))
end

-- The log with an entry after `cutoff` before its summary, or with no summary.
local function refill(key, log, mark, cutoff)
  if summaryTime(log, mark) <= cutoff then
    return sub(log, mark + ENTRY - HEAD)
  end
  while mark and (mark == SUMMARY_IS_FIRST or decode(">I6", log, mark - 2 * ENTRY) <= cutoff) do
    local withoutFront = sub(log, mark - ENTRY - HEAD)
    log = unfold(withoutFront, SUMMARY_IS_FIRST, redis.call("LPOP", key .. "+") or "")
    mark = markIn(log)
  end
  return log
end

-- Moves full pages from the back to the list. The newest entry stays, as the next hit may join it.
local function fold(key, log, mark, expiry)
  local back = mark and mark + ENTRY or HEAD + PAGE + 1
  local list, front, pages = key .. "+", sub(log, 1, mark and mark - ENTRY - 1 or back - 1), {}
  while #log - back >= PAGE do
    pages[#pages + 1], back = sub(log, back, back + PAGE - 1), back + PAGE
  end
  if not mark then
    redis.call("DEL", list)
  end
  local length = redis.call("RPUSH", list, unpack(pages))
  redis.call("PEXPIRE", list, Call.ttl(expiry))

  -- With some to spare, so that a steady key need not be tracked again.
  local tracked = mark and trackedPages(log, mark) or 0
  if length > tracked or length < tracked / 2 - 2 then
    tracked = math.floor(1.25 * length) + 2
  end
  local summary = sub(log, back - ENTRY, back - 1)
  local newMark = MARK .. struct.pack(">I2", tracked) .. sub(summary, -HEAD)
  return front .. summary .. newMark .. sub(log, back), #front + ENTRY + 1
end

return {
  SUMMARY_IS_FIRST = SUMMARY_IS_FIRST,
  markIn = markIn,
  trackedLength = trackedLength,
  summaryTime = summaryTime,
  whole = whole,
  refill = refill,
  fold = fold,
}
