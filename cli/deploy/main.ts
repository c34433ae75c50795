/** What Terraform runs during a deploy, in the stack's folder: `node main.js <step>`. */
import { enableCompileCache } from "node:module";

// Most of a short step's time would go to compiling the Docker client.
enableCompileCache(".terraform/firsthop-cache");
await (process.argv[2] === "keeper" ? import("./lock-keeper.ts") : import("./run.ts"));
