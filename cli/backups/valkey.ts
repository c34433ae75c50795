import type Docker from "dockerode";
import { valkeyCli } from "../../valkey/scripts.ts";
import { execOrFail } from "../host/engine/exec.ts";
import type { Save } from "./folder.ts";
import type { Entry } from "./manifest.ts";
import { download } from "./transfer.ts";

/** The snapshot that a new replica would get. It is forked, so Valkey keeps serving, and needs no disk. */
export async function copyValkey(server: Docker.Container, save: Save): Promise<Entry<"valkey">> {
  await execOrFail(server, valkeyCli("PING"));
  return download(server, valkeyCli("--rdb", "-"), save);
}
