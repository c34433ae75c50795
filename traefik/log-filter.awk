# Rewrites Traefik's access log so that it holds no query string and no token. Traefik can only keep or drop a path whole.
#
# Input: all of Traefik's output, in which a request is a line of JSON with the fields that flags.ts keeps.
# Output: a line for each request, and every other line as it came.

# The value as JSON spells it, so with no control character.
function field(name,    at, rest) {
  at = index(entry, "\"" name "\":")
  if (!at) return ""
  rest = substr(entry, at + length(name) + 3, 1000)
  if (substr(rest, 1, 1) != "\"") return rest + 0
  rest = substr(rest, 2)
  return substr(rest, 1, index(rest "\"", "\"") - 1)
}

# Words, as in "sign-in", "user.getById" or "v2", and numbers too short to be a code.
function is_plain(segment,    words, count, i) {
  if (length(segment) > 40) return 0
  if (segment ~ /^[0-9]*$/) return length(segment) < 6
  count = split(segment, words, /[-_.]/)
  for (i = 1; i <= count; i++)
    if (length(words[i]) > 15 || words[i] !~ /^([a-z]+([A-Z][a-z]+)*[0-9]?[0-9]?)?$/) return 0
  return 1
}

function shown_path(path,    segments, count, i, shown, follows_keyword) {
  sub(/\?.*/, "", path)
  count = split(path, segments, "/")
  for (i = 2; i <= count && i <= 13; i++) {
    shown = shown "/" (segments[i] == "" || (!follows_keyword && is_plain(segments[i])) ? segments[i] : "*")
    if (tolower(segments[i]) ~ /reset|token|verif|invit|magic|confirm|secret|unsubscribe|activat/) follows_keyword = 1
  }
  return shown == "" ? "-" : shown
}

function print_request(    status, client) {
  status = field("DownstreamStatus")
  # A WebSocket or an event stream lasts long without being slow.
  if (status < 200 || (status < 500 && field("downstream_Content-Type") ~ /^text\/event-stream/)) return
  client = field("ClientAddr")
  sub(/:[0-9]+$/, "", client)
  gsub(/\[|\]/, "", client)
  printf "%s %s request: %s %s %s %d %.0fms from %s\n", field("time"), (status >= 500 ? "failed" : "slow"),
    substr(field("RequestMethod"), 1, 20), substr(field("RequestHost"), 1, 253), shown_path(field("RequestPath")),
    status, field("Duration") / 1000000, client
}

# mawk hands over a long line in pieces.
entry != "" || /^[{]"/ {
  entry = entry $0
  if (entry !~ /"time":"[^"]*"[}]$/ && length($0) >= 4000) next
  print_request()
  entry = ""
  fflush()
  next
}

{
  print
  fflush()
}
