import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createClientRpc } from "@tanstack/react-start/client-rpc";
import { runWithStartContext } from "@tanstack/start-storage-context";

const assets = join(import.meta.dirname, "../../example/dist/assets");
const bundle = readdirSync(assets)
  .map((file) => readFileSync(join(assets, file), "utf8"))
  .join("");

// Start's build would put this into the browser's bundle.
process.env.TSS_SERVER_FN_BASE = "/_serverFn/";

/** Calls one of the example's server functions through Start's own client, as the pages do. */
export async function callServerFn(visitor, name, fields = {}, headers = {}) {
  const [, id] = new RegExp(`"(\\w+)": \\{\\s*functionName: "${name}_createServerFn_handler"`).exec(bundle);
  const data = new FormData();
  for (const [field, value] of Object.entries(fields)) data.set(field, value);
  const fetch = (url, init) =>
    visitor.send(url, { ...init, headers: { ...Object.fromEntries(init.headers), ...headers } });
  const reply = await runWithStartContext({ startOptions: {} }, () =>
    createClientRpc(id)({ method: "POST", data, fetch }),
  );
  if (reply.error) throw reply.error;
  return reply.result;
}
