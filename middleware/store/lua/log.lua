-- A window's value: a running count (4 bytes), then entries of time (6) and running count (4), oldest first.
-- Its hits are the last count less the first, so a hit only appends, and ageing only cuts off the front.
local HEAD, ENTRY, COUNTS_WRAP_AT = 4, 10, 2 ^ 32
local pack, decode, sub = struct.pack, struct.unpack, string.sub

-- An entry's time, running count and hits. Only the last entry can have none, after a refund.
local function entryAt(log, at)
  local before, time, count = decode(">I4I6I4", log, at - HEAD)
  return time, count, (count - before) % COUNTS_WRAP_AT
end

-- The last entry, or nothing if the value is no log.
local function newest(value)
  if value and #value % ENTRY == HEAD and #value > HEAD then
    return entryAt(value, #value - ENTRY + 1)
  end
end

-- The entries after `cutoff`, of which there must be one; their hits; and the time of the first.
local function since(log, cutoff, count)
  local start, before, time = 1, decode(">I4I6", log)
  while time <= cutoff do
    start = start + ENTRY
    before, time = decode(">I4I6", log, start)
  end
  return start == 1 and log or sub(log, start), (count - before) % COUNTS_WRAP_AT, time
end

-- The time and position of the entry whose ageing leaves at most `most` hits.
local function leaving(log, count, most)
  local at = HEAD + 1
  local time, counted = decode(">I6I4", log, at)
  while (count - counted) % COUNTS_WRAP_AT > most do
    at = at + ENTRY
    time, counted = decode(">I6I4", log, at)
  end
  return time, at
end

local function first(time, hits)
  return pack(">I4I6I4", 0, time, hits)
end

local function append(log, time, count)
  return log .. pack(">I6I4", time, count % COUNTS_WRAP_AT)
end

return {
  HEAD = HEAD,
  ENTRY = ENTRY,
  entryAt = entryAt,
  newest = newest,
  since = since,
  leaving = leaving,
  first = first,
  append = append,
}
