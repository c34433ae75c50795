# Takes the values out of the SQL in Postgres's log: each string and number becomes "?", and comments go.
# Postgres can leave out bind parameters, but not what is written in a statement's text.
#
# Input: the output of start.sh and the server, with the log_line_prefix of config.ts. An entry's later lines start with a tab.
# Output: the same lines. Whatever cannot be read with certainty is left out, and "[cut]" marks the place.
#
# mode    what the present entry is: "text", "sql", or "cut" once the rest of it is left out
# within  what the SQL is inside of at the end of a line: "", "'", "E'", "\"", "/*" or a dollar quote's tag

BEGIN {
  MOST_SHOWN = 2000
  # mawk hands over a longer line in pieces.
  MOST_READ = 4000
  PREFIX = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9] [0-9:.]+ [^ ]+ \\[[0-9]+\\] [A-Z]+[0-9]?:  "
  # Any byte beyond ASCII is a letter to Postgres.
  LETTER = "[^\001-@[-^`{-~]"
  WORD = "^" LETTER "(" LETTER "|[0-9$])*"
  TAG = "^[$](" LETTER "(" LETTER "|[0-9])*)?[$]"
  BEFORE_SQL = "^(STATEMENT:  |QUERY:  |LOG:  (00000: )?(duration: [0-9.]+ ms  )?(statement: |plan:|(execute|parse|bind) ([^:]*: )?)" \
    "|DETAIL:  (prepare|Failed process was running): |CONTEXT:  (SQL|PL/pgSQL) [a-z]+ \")"
  BEFORE_ROW = "^(DETAIL:  (Key [^=]*=|Failing row contains )|CONTEXT:  (COPY [^:]*|JSON data, line [0-9]+): " \
    "|ERROR:  ([0-9A-Z]+: )?invalid input [^:]*: )"
  mode = "text"
}

# Moves `rest` past the end of what it is `within`, or to the end of the line.
function skip(    at, token) {
  if (within == "/*") {
    at = match(rest, /\/\*|\*\//)
    if (at) depth += substr(rest, at, 2) == "/*" ? 1 : -1
    rest = at ? substr(rest, at + 2) : ""
    if (depth == 0) within = ""
  } else if (within == "'" || within == "E'") {
    at = match(rest, /''|'|\\./)
    token = at ? substr(rest, at, RLENGTH) : ""
    rest = at ? substr(rest, at + RLENGTH) : ""
    if (token == "'") within = ""
    # Whether this ends a plain string depends on the session's standard_conforming_strings.
    else if (token == "\\'" && within == "'") mode = "cut"
  } else {
    at = index(rest, within)
    if (within == "\"") shown = shown (at ? substr(rest, 1, at) : rest)
    rest = at ? substr(rest, at + length(within)) : ""
    if (at) within = ""
  }
}

function take(count, replacement) {
  shown = shown replacement
  rest = substr(rest, count + 1)
}

function without_values(sql) {
  rest = sql
  shown = ""
  while (rest != "" && mode == "sql") {
    if (within != "") skip()
    else if (match(rest, /^[ (),=*;<>:+]+/)) take(RLENGTH, substr(rest, 1, RLENGTH))
    else if (match(rest, /^[eE]?'/)) { within = RLENGTH == 2 ? "E'" : "'"; take(RLENGTH, "?") }
    else if (match(rest, WORD) || match(rest, /^[$][0-9]+/)) take(RLENGTH, substr(rest, 1, RLENGTH))
    else if (match(rest, /^[.]?[0-9][0-9_.]*([eE][-+]?[0-9]+|[xXoObB][0-9a-fA-F_]+)?/)) take(RLENGTH, "?")
    else if (match(rest, TAG)) { within = substr(rest, 1, RLENGTH); take(RLENGTH, "?") }
    else if (match(rest, /^--[^\r]*/)) take(RLENGTH, "")
    else if (rest ~ /^\/\*/) { within = "/*"; depth = 1; take(2, "") }
    else if (rest ~ /^"/) { within = "\""; take(1, "\"") }
    else take(1, substr(rest, 1, 1))
    if (length(shown) > room) mode = "cut"
  }
  return shown
}

function begin_sql() {
  mode = "sql"
  within = ""
  has_seen_sql = 1
}

# Prints `head`, and then `body` as the entry's mode wants it.
function emit(head, body,    is_cut) {
  is_cut = length($0) >= MOST_READ
  # Another process's entry in the middle of this one, as happens to long entries when the pipe is full.
  if (match(body, PREFIX)) { body = substr(body, 1, RSTART - 1); is_cut = 1 }
  if (mode == "sql") body = without_values(body)
  if (is_cut || length(body) > room) mode = "cut"
  body = substr(body, 1, room)
  room -= length(body)
  if (mode == "cut") print head body " [cut]"
  else if (head != "\t" || body ~ /[^ \t\r]/) print head body
  fflush()
}

{ line = substr($0, 1, MOST_READ) }

match(line, "^" PREFIX) {
  body_at = RLENGTH + 1
  level_at = index(line, "] ") + 2
  entry = substr(line, level_at)
  mode = "text"
  room = MOST_SHOWN
  is_deadlock = entry ~ /^DETAIL:  Process [0-9]+ waits for /
  if (match(entry, BEFORE_ROW)) {
    print substr(line, 1, level_at + RLENGTH - 1) "?"
    fflush()
    mode = "cut"
    has_seen_sql = 1
    next
  }
  if (match(entry, BEFORE_SQL)) {
    body_at = level_at + RLENGTH
    begin_sql()
  }
  emit(substr(line, 1, body_at - 1), substr(line, body_at))
  next
}

mode == "cut" { next }

is_deadlock && match(line, /^\tProcess [0-9]+: /) {
  body_at = RLENGTH + 1
  begin_sql()
  emit(substr(line, 1, body_at - 1), substr(line, body_at))
  next
}

/^\t/ {
  emit("\t", substr(line, 2))
  next
}

# What start.sh and initdb say. Later, a line with no prefix may be the rest of an interrupted statement.
!has_seen_sql {
  print line
  fflush()
  next
}

{ mode = "cut" }
