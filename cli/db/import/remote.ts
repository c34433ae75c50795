/** A database on another server, which the host dumps with the pg_dump of the environment's image. */
import { unescape as decode } from "node:querystring";
import { masker } from "../../../agent/mask.ts";
import { POSTGRES } from "../../../postgres/config.ts";
import { DUMP } from "../../../postgres/dump.ts";
import { unitHolding } from "../../backups/holders.ts";
import { inHelper, type Job } from "../../backups/restore/job.ts";
import { storeVolume } from "../../backups/restore/store.ts";
import { exec } from "../../host/engine/exec.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";

export interface Remote {
  readonly name: string;
  /** Without the password. */
  readonly url: string;
  readonly env: Readonly<Record<string, string>>;
}

const LOOPBACK = /^(|(.+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|(\/|%2F).*)$/i;
/** Prisma and Supabase add these, and libpq refuses them. */
const FOREIGN_PARAMETERS = ["schema", "pgbouncer", "connection_limit", "pool_timeout", "supa"];

/** No error repeats the text, which may hold a password. */
export function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // An unescaped / ? or # in a password ends the host early, and puts the rest of the password after it.
  const isWhole = url && !url.hash && !/^[^?]*(\?[^=]*)?@/.test(url.pathname + url.search);
  if (url?.protocol === "https:" || (isWhole && /^postgres(ql)?:$/.test(url.protocol))) return url;
  throw new Failure(
    "The URL is neither postgres://USER:PASSWORD@HOST/DATABASE nor the https:// URL of a dump. If the password holds / ? or #, leave it out of the URL and set PGPASSWORD.",
  );
}

export function remoteOf(url: URL, otherPassword = ""): Remote {
  const name = `${url.host}${url.pathname}`;
  if (LOOPBACK.test(url.searchParams.get("host") ?? url.hostname))
    throw new Failure(
      `${name} is on this machine, and an import connects from a container on the host. Run "pg_dump --format=custom --file=app.dump URL" here, and import that file.`,
    );
  // Not searchParams, which writes a space as a + that libpq does not read.
  const parameters = url.search.slice(1).split("&");
  const isPassword = (parameter: string) => parameter.startsWith("password=");
  const password = parameters.find(isPassword)?.slice("password=".length) ?? url.password;
  const bare = new URL(url);
  bare.password = "";
  bare.search = parameters
    .filter((each) => !isPassword(each) && !FOREIGN_PARAMETERS.includes(each.split("=")[0] ?? ""))
    .join("&");
  const env = {
    PGPASSWORD: decode(password) || otherPassword,
    PGCONNECT_TIMEOUT: "30",
    ...(parameters.includes("sslmode=verify-full") && { PGSSLROOTCERT: "system" }),
  };
  return { name, url: bare.href, env };
}

/** `file` is in Postgres's volume. The dump goes there from the other server, and not through this machine. */
export async function dumpRemote(job: Job, { name, url, env }: Remote, file: string): Promise<void> {
  const { host } = job;
  const { image, user, tmpfs, memoryMb } = await host.runtime.blueprint(await unitHolding(host, "postgres"));
  const mounts = [{ volume: storeVolume(job, "postgres"), target: POSTGRES.volumeDirectory }];
  console.error(`Dumping ${name}`);
  const { code, stderr } = await inHelper(
    job,
    { image, user, tmpfs, memoryMb, mounts, networks: ["bridge"] },
    (client) =>
      exec(client, [...DUMP, "--no-password", `--file=${file}`, `--dbname=${url}`], {
        env,
        timeoutMs: Infinity,
      }),
  );
  if (code === 0) return;
  const [, theirs, ours] = /server version: (\d+).*pg_dump version: (\d+)/.exec(stderr) ?? [];
  if (theirs) throw tooNew(name, Number(theirs), Number(ours));
  const said = masker([env.PGPASSWORD ?? ""])(stderr.trim())
    .split("\n")
    .map(printable);
  throw new Failure(
    `${name} could not be dumped from the host:\n${said.join("\n")}\nCheck the URL and its password, and that the server lets the host in. Use a direct connection or a session pooler, not a transaction pooler.`,
  );
}

export function tooNew(name: string, theirs: number, ours: number): Failure {
  return new Failure(
    `${name} is from Postgres ${theirs}, and the host runs ${ours}. Move to ${theirs} or later with "firsthop db upgrade", and import again.`,
  );
}
