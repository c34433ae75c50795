# Prints the last minute at which a schedule is due, if any. It is the last of `ticksOf` in timetable.ts.
#
# Arguments: the timetable as JSON; the minute after which to look; and the minute up to which.
# Variables: TZ=UTC0.

function has(field, value) { return index("," list[field] ",", "," (value + 0) ",") > 0 }

function matches(local,   part, day, weekday) {
  split(strftime("%M %H %d %m %w", local * 60), part, " ")
  day = has(3, part[3]); weekday = has(5, part[5])
  return has(1, part[1]) && has(2, part[2]) && has(4, part[4]) && (is_either_day ? day || weekday : day && weekday)
}

function is_due(minute,   period, offset, earlier, since, back) {
  for (period = periods; change[period] + 0 > minute; period--) {}
  offset = offsets[period] + 0; earlier = period > 1 ? offsets[period - 1] + 0 : offset
  since = minute - change[period]
  # A fixed time that the clocks repeat is due only once, and one that they skip is due as they change.
  if (is_fixed_time && since < earlier - offset) return 0
  for (back = offset - earlier; is_fixed_time && since == 0 && back > 0; back--) if (matches(minute + offset - back)) return 1
  return matches(minute + offset)
}

BEGIN {
  split(substr(ARGV[1], 3, length(ARGV[1]) - 4), list, "[]],[[]")
  split(list[6], flag, ","); is_either_day = flag[1] + 0; is_fixed_time = flag[2] + 0
  periods = split(list[7], change, ","); split(list[8], offsets, ",")
  for (tick = ARGV[3] + 0; tick > ARGV[2] + 0; tick--) if (is_due(tick)) { print tick; exit }
}
