/**
 * Commands in one checkout share the files that a synth writes, and Terraform reads them later, under no lock.
 * So a command claims each file first. A claim is an empty file, and lasts as long as its process.
 */
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ancestors, findProcess, type RunningProcess } from "./processes.ts";

const CDKTF_COMMAND = /^(?:.*\/)?node\w* (?:-\S+ )*(?:(?:(?! -).)*?\/)?(cdkt[fn])(?:\.js)?( [a-z]+)?(?: |$)/;

export class FileInUseError extends Error {
  constructor(file: string, { pid, commandLine }: RunningProcess) {
    // Its other arguments may hold a secret.
    const [, program = "cdktf", action = ""] = CDKTF_COMMAND.exec(commandLine) ?? [];
    super(
      `"${program}${action}" (process ${pid}) is running in this checkout, and this command would change ${file} under it. ` +
        "It would then deploy what this one describes, so nothing was changed. Wait for it to end, or use another checkout.",
    );
  }
}

let callers: RunningProcess[] | undefined;

/** The cdktf command that started this synth, if one did. */
export function cdktfCommand(): RunningProcess | undefined {
  callers ??= process.env.CDKTF_OUTDIR ? [...ancestors()] : [];
  return callers.find(({ commandLine }) => CDKTF_COMMAND.test(commandLine));
}

/** False if the cdktf command is for other stacks, so that a deploy of one asks for no secret of another. */
export function mayBeDeployedByCdktf(id: string): boolean {
  if (!process.env.CDKTF_OUTDIR) return false;
  const words = (cdktfCommand()?.commandLine ?? "").replace(CDKTF_COMMAND, "").split(" ");
  const firstFlag = words.findIndex((word) => word.startsWith("-"));
  const stacks = words.slice(0, firstFlag < 0 ? undefined : firstFlag).filter(Boolean);
  return stacks.length === 0 || words.includes(id) || stacks.some((pattern) => /[*?[{]/.test(pattern));
}

/** Call before a synth writes `content` to `file`. Throws if a running cdktf command needs other content there. */
export function claimForSynth(file: string, content: string): void {
  // The app exits before Terraform starts, so cdktf holds the claim. An app that is run by hand only looks.
  const rival = claim(file, content, cdktfCommand());
  if (rival) throw new FileInUseError(file, rival);
}

/** Whether this process now has `path` to itself. */
export function claimAlone(path: string): boolean {
  return !claim(path, String(process.pid), findProcess(process.pid));
}

/** Returns the rival, if any. It writes and then looks, so of two at one instant at least one sees the other. */
function claim(path: string, content: string, owner?: RunningProcess): RunningProcess | undefined {
  const folder = join(dirname(path), ".claims", `${basename(path)}.d`);
  const digest = hash("sha256", content).slice(0, 32);
  const own = owner && `${owner.pid}-${owner.started}-${digest}`;
  mkdirSync(folder, { recursive: true });
  if (own) writeFileSync(join(folder, own), "");

  for (const name of readdirSync(folder).filter((each) => each !== own)) {
    const [pid, started, theirs] = name.split("-");
    const holder = findProcess(Number(pid));
    // `cdktf watch` replaces its own earlier claim.
    if (!holder || holder.started !== started || holder.pid === owner?.pid) {
      rmSync(join(folder, name), { force: true });
    } else if (theirs !== digest) {
      if (own) rmSync(join(folder, own), { force: true });
      return holder;
    }
  }
  return undefined;
}
