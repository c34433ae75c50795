-- Saves bans in the hash at KEYS[1], each unless a later word on its range is there, and drops those that are over.
-- ARGV has the time, a channel and the event for it, then each ban as JSON.
local now, last, saved = tonumber(ARGV[1]), 0, false

for index = 4, #ARGV do
  local ban = cjson.decode(ARGV[index])
  local stored = redis.call("HGET", KEYS[1], ban.range)
  local isJson, earlier = pcall(cjson.decode, stored or "")
  if not (isJson and type(earlier) == "table" and (tonumber(earlier.since) or 0) >= ban.since) then
    redis.call("HSET", KEYS[1], ban.range, ARGV[index])
    saved = true
  end
end

local all = redis.call("HGETALL", KEYS[1])
for index = 1, #all, 2 do
  local ends = tonumber(string.match(all[index + 1], '"until":(%d+)')) or 0
  last = math.max(last, ends)
  if ends <= now then
    redis.call("HDEL", KEYS[1], all[index])
  end
end
redis.call("PEXPIRE", KEYS[1], math.max(1, last - now))
if saved then
  redis.pcall("PUBLISH", ARGV[2], ARGV[3])
end
