-- What this call was given. KEYS holds the key of the memory usage, then one key for each check. ARGV[1] is JSON:
--   now       The time, where a test replaces Valkey's clock.
--   cap       The most bytes that counters may take.
--   database  The database's number, which names the channel for block events.
--   meters    Each with its kind, limit, window, grain and shadow, and its slot, its firstLock and maxLock, or its wait.
-- Each script adds its own fields.
local Call = cjson.decode(ARGV[1])

-- A test's clock may run slower than expiry does.
local shortestTtl = Call.now and 60000 or 1

if not Call.now then
  local time = redis.call("TIME")
  Call.now = time[1] * 1000 + math.floor(time[2] / 1000)
end

function Call.ttl(expiry)
  return math.max(expiry - Call.now, shortestTtl)
end

return Call
