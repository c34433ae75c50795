/** What Terraform runs for a step: `node provisioner.js <step>`. It hands the step to the deploy's process, and prints the answer. */
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { ADDRESS_FILE, ADDRESS_VARIABLE, USER } from "../../stacks/state/process-address.ts";

// An import of node:http also loads all of fetch, which takes a tenth of a second.
const { request } = process.getBuiltinModule("node:http");

function fail(): never {
  console.log('The deploy\'s process has ended. Deploy again, with "firsthop deploy" or "cdktf deploy".');
  process.exit(1);
}

process.on("uncaughtException", fail);
const { url, password } = JSON.parse(process.env[ADDRESS_VARIABLE] ?? readFileSync(ADDRESS_FILE, "utf8"));
const options = { method: "POST", auth: `${USER}:${password}`, agent: false };
request(`${url}/${process.argv[2]}`, options, async (response) => {
  for await (const line of createInterface({ input: response })) {
    const { text, exitCode } = JSON.parse(line);
    if (text === undefined) return process.stdout.write("", () => process.exit(exitCode));
    console.log(text);
  }
  fail();
}).end(JSON.stringify({ terraform: process.ppid, variables: process.env }));
