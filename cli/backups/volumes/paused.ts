/**
 * Copies a server's volumes as they are at one moment. The engine's own pause would outlast a killed command, so a
 * container on the host stops the server's processes, packs the volumes on the host's disk, and continues them.
 */
import { Writable } from "node:stream";
import type Docker from "dockerode";
import { LONGEST_PAUSE_MS, MEASURES } from "../../../stacks/backups/volume-scripts.ts";
import { taskLabels } from "../../../stacks/components/task.ts";
import { demultiplexer } from "../../host/engine/exec.ts";
import { CONFINED, engineMount, taskName } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { heartbeat, SILENCE_SECONDS } from "../../host/lock/heartbeat.ts";
import { Failure } from "../../terminal/failure.ts";
import { exactly } from "../../terminal/text.ts";
import type { Save } from "../folder.ts";
import type { Digest } from "../manifest.ts";
import { download } from "../transfer.ts";
import { MEMORY_MB, mountOf, noRoom } from "./helpers.ts";
import type { Volume } from "./scope.ts";

const VERDICT = /^firsthop: (\w+) ?(.*)\n/m;

/** Process 1 is Docker's init or the host's, and is left alone. Takes the container's ID and the longest pause. */
const PAUSE = `id=$1 seconds=$2
[ \${#id} = 64 ] || exit
${MEASURES}
end() { echo "firsthop: $*"; exit 1; }
processes() { grep -ls "$id" /proc/[0-9]*/cgroup | cut -d/ -f3 | grep -vx 1; }
is_still() { for pid; do ! grep -hs ^State: /proc/$pid/task/*/status | grep -qv '[TtZX] (' || return; done; }
resume() { [ -z "$paused" ] || kill -CONT $(processes) 2>/dev/null; paused=; }
trap resume EXIT
trap 'exit 1' TERM INT HUP PIPE
exec 3<&0
{ while read -r -t ${SILENCE_SECONDS} beat; do :; done; kill $$; } <&3 &

needed=$(bytes /volumes/*) free=$(room /scratch)
[ "$needed" -le "$free" ] || end full $needed $free

paused=yes tries=0
until pids=$(processes) && [ -n "$pids" ] && is_still $pids && [ "$pids" = "$(processes)" ]; do
  [ $((tries += 1)) -le 100 ] || end restless
  # A parent cannot stop while it waits for a stopped child to start its program.
  [ $((tries % 20)) != 0 ] || kill -CONT $pids 2>/dev/null
  kill -STOP $pids 2>/dev/null
  sleep 0.02
done
began=$(cut -d' ' -f1 /proc/uptime)
sh -c 'for each in /volumes/*; do tar -c -f "/scratch/\${each##*/}.tar" -C "$each" . || exit; done' &
packer=$!
{ sleep $seconds; touch /scratch/slow; kill $packer; } &
timer=$!
wait $packer || { [ -e /scratch/slow ] && end slow || end failed; }
kill $timer
is_still $pids && processes | grep -qxF "$pids" || end restless
resume
awk -v began=$began '{ printf "firsthop: packed %.1f\\n", $1 - began }' /proc/uptime
wait`;

export async function copyPaused(
  host: Host,
  server: Docker.Container,
  volumes: readonly [Volume, ...Volume[]],
  saveAs: (volume: Volume) => Save,
): Promise<Digest[]> {
  const { holder } = volumes[0];
  const limitMs = LONGEST_PAUSE_MS[host.environment.swarm ? "swarm" : "host"];
  const helper = await createHelper(host, server, volumes, limitMs);
  const beats = heartbeat();
  let hasStarted = false;
  try {
    const attachment = { hijack: true, stream: true, stdin: true, stdout: true, stderr: true };
    const connection = await helper.attach(attachment);
    const verdict = verdictOn(connection);
    beats.pipe(connection);
    console.error(`Pausing ${holder.setting}`);
    await helper.start();
    hasStarted = true;

    const { word, details, said } = await verdict;
    if (word !== "packed") {
      const [needed = 0, room = 0] = details.split(" ").map(Number);
      const causes: Record<string, string> = {
        full: `${noRoom("The copy", needed, room)} Free some space`,
        slow: `It would be paused for more than ${exactly(limitMs)}. Have it write snapshots of its own to the volume`,
        restless: "It ended, or its processes did not stay still. Take the backup again",
      };
      throw new Failure(
        `The volumes of ${holder.setting} were not copied. ${causes[word] ?? `${said.trim() || "It restarted."}\nTake the backup again`}, ${word === "slow" ? "and" : "or"} set ${holder.setting}.backup to "live".`,
      );
    }
    console.error(`${holder.setting} runs again, after ${details} s`);
    const digests = [];
    for (const [index, volume] of volumes.entries())
      digests.push(await download(helper, ["cat", `/scratch/${index}.tar`], saveAs(volume)));
    return digests;
  } finally {
    // Never by force once it runs: it alone continues the server.
    const gone = hasStarted ? helper.wait({ condition: "removed" }) : helper.remove({ v: true });
    beats.end();
    await gone.catch(() => {});
  }
}

async function createHelper(
  host: Host,
  server: Docker.Container,
  volumes: readonly Volume[],
  limitMs: number,
) {
  const { Id, HostConfig } = await server.inspect();
  const mounts = volumes.map((volume, index) => ({
    ...mountOf(host, volume, `/volumes/${index}`),
    readOnly: true,
  }));
  return host.runtime.docker.createContainer({
    name: taskName(host),
    Image: host.toolsImage,
    Entrypoint: ["sh", "-c", PAUSE, "sh", Id, String(limitMs / 1000)],
    Labels: taskLabels(host.environment),
    Healthcheck: { Test: ["NONE"] },
    OpenStdin: true,
    StdinOnce: true,
    HostConfig: {
      ...CONFINED,
      // With no init, as on a swarm, the server is process 1, which only a signal from outside can stop.
      PidMode: HostConfig.Init ? `container:${Id}` : "host",
      CapAdd: ["KILL", "DAC_OVERRIDE"],
      NetworkMode: "none",
      ReadonlyRootfs: true,
      AutoRemove: true,
      Memory: MEMORY_MB * 2 ** 20,
      Mounts: [...mounts, { volume: "", target: "/scratch" }].map(engineMount),
    },
  });
}

/** The helper's word on how it went. With none, it has ended. */
function verdictOn(connection: NodeJS.ReadableStream) {
  return new Promise<{ word: string; details: string; said: string }>((resolve) => {
    let said = "";
    const judge = () => {
      const [, word = "", details = ""] = VERDICT.exec(said) ?? [];
      resolve({ word, details, said: said.replace(VERDICT, "") });
    };
    const sink = new Writable({
      write(chunk, _encoding, done) {
        said += chunk;
        if (VERDICT.test(said)) judge();
        done();
      },
    });
    connection.on("error", judge).pipe(demultiplexer(sink, sink)).on("finish", judge);
  });
}
