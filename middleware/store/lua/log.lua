-- A window's value: a running count (4 bytes), then entries of time (6) and running count (4), oldest first.
-- Its hits are the last count less the first, so a hit only appends, and ageing only cuts off the front.
local HEAD, ENTRY, COUNTS_WRAP_AT = 4, 10, 2 ^ 32
local Log = { HEAD = HEAD, ENTRY = ENTRY }
local pack, read, sub = struct.pack, struct.unpack, string.sub

-- The time of the last entry, the running count, and whether a refund has emptied that entry.
-- Nothing if the value is no log.
function Log.newest(value)
  if value and #value % ENTRY == HEAD and #value > HEAD then
    local before, time, count = read(">I4I6I4", value, #value - ENTRY - HEAD + 1)
    return time, count, before == count
  end
end

-- The entries after `cutoff`, of which there must be one; their hits; and the time of the first.
function Log.since(log, cutoff, count)
  local start, before, time = 1, read(">I4I6", log)
  while time <= cutoff do
    start = start + ENTRY
    before, time = read(">I4I6", log, start)
  end
  return start == 1 and log or sub(log, start), (count - before) % COUNTS_WRAP_AT, time
end

-- The time and position of the entry whose ageing leaves at most `most` hits.
function Log.leaving(log, count, most)
  local at = HEAD + 1
  local time, counted = read(">I6I4", log, at)
  while (count - counted) % COUNTS_WRAP_AT > most do
    at = at + ENTRY
    time, counted = read(">I6I4", log, at)
  end
  return time, at
end

function Log.first(time, hits)
  return pack(">I4I6I4", 0, time, hits)
end

function Log.append(log, time, count)
  return log .. pack(">I6I4", time, count % COUNTS_WRAP_AT)
end

function Log.withoutNewest(log)
  return sub(log, 1, -ENTRY - 1)
end

-- Takes up to `hits` from the oldest entry, at position `from` or later, whose time lies in a span.
-- An emptied entry goes, unless it is the last: that one dates the key's expiry.
function Log.withoutHits(log, from, hits, earliest, latest)
  for at = from, #log, ENTRY do
    local before, time, count = read(">I4I6I4", log, at - HEAD)
    if time >= earliest and time <= latest then
      local held = (count - before) % COUNTS_WRAP_AT
      local taken = math.min(hits, held)
      local goes = taken == held and at + ENTRY <= #log
      local rest = sub(log, 1, at - 1)
      for later = goes and at + ENTRY or at, #log, ENTRY do
        time, count = read(">I6I4", log, later)
        rest = Log.append(rest, time, count - taken)
      end
      return rest
    end
  end
  return log
end

return Log
