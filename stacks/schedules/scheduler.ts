/**
 * Loads scheduler.sh, which is process 1 in a schedule's container.
 *
 * The schedulers of all releases share a volume, which has for each schedule:
 *
 * - `NAME.serving`, which the switch writes: the host name of the one scheduler that may run jobs, a mark that
 *   changes with the cron line or the zone, the timetable, and the image's entry point. One to a line.
 * - `NAME/through`: the mark, and the minute up to which every tick is dealt with.
 * - `NAME/running`: the mark, the minute after which ticks were missed, the tick, and the start in seconds. It becomes `NAME/last`,
 *   with the end, the exit code and the outcome.
 * - `NAME/lock.*`: named pipes. Not every busybox has flock, but the kernel knows if a pipe is open, too.
 */
import { readScript } from "../scripts.ts";

export const SCHEDULES_DIRECTORY = "/.firsthop-schedules";
/** The container's own, and gone at a restart. Unlike /tmp, no job tidies it up. */
export const SCRATCH_PREFIX = "/dev/shm/.firsthop";

/** Tells a scheduler to exit once its job has ended. */
export const FINISH_SIGNAL = "SIGUSR1";
/** For `test`, in a scheduler's container: whether it has its pipe open, as it has throughout a run. */
export const HOLDS_LOCK = ["-L", "/proc/1/fd/9"];

/** Shell functions, which go before a script that calls them. */
export const IS_HELD = readScript("stacks/schedules/is-held.sh");
export const FLUSH = readScript("stacks/schedules/flush.sh");

export const SCHEDULER = [IS_HELD, FLUSH, readScript("stacks/schedules/scheduler.sh")].join("\n");
export const LAST_TICK_AWK = readScript("stacks/schedules/last-tick.awk");
export const IS_BEATING = readScript("stacks/schedules/check-heartbeat.sh");
