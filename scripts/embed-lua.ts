/** Copies the Lua files into a module, since an app's bundler takes nothing but modules along. `npm run lua` */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const FOLDER = new URL("../middleware/store/lua/", import.meta.url);
export const MODULE = new URL("sources.gen.ts", FOLDER);

export function embeddedLua(): string {
  const files = readdirSync(FOLDER).filter((file) => file.endsWith(".lua"));
  const entries = files.sort().map((file) => {
    const lines = readFileSync(new URL(file, FOLDER), "utf8").split("\n");
    const code = lines.map((line) => line.trim()).filter((line) => line && !line.startsWith("--"));
    return `  ${file.replace(".lua", "")}: ${JSON.stringify(code.join("\n"))},\n`;
  });
  return `// Written by \`npm run lua\` from the Lua files beside it.\nexport const LUA = {\n${entries.join("")}};\n`;
}

if (import.meta.main) writeFileSync(MODULE, embeddedLua());
