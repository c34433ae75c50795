/** A site that is busybox's web server, for tests that ship many releases. */
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { fixtureEnvironment } from "../deployed/fixture/index.ts";
import { send } from "./http.ts";
import { docker, HOST, IMAGES, newClient } from "./lab.ts";
import { succeeded } from "./project.ts";

export const BULK_BYTES = 2e6;

const START = `echo "started $(cat /www/index.html) with $API_TOKEN"
[ -z "$API_TOKEN_FILE" ] || echo "read $(cat "$API_TOKEN_FILE")"
[ -z "$CHATTER" ] || yes "$(head -c 3000 /dev/zero | tr '\\0' x)" | head -n "$CHATTER"
[ -z "$CRASH" ] || { echo "no database" >&2; exit 3; }
trap 'echo stopping; exit' TERM
httpd -f -p 3000 -h /www & wait`;

export function tinySite(project, id, port) {
  const site = {
    name: `firsthop-${id}`,

    /** Writes the build context of a version, whose layer no other shares. */
    write(version) {
      mkdirSync(project.path("site"), { recursive: true });
      project
        .write("site/index.html", version)
        .write("site/bulk", randomBytes(BULK_BYTES))
        .write("site/start", START)
        .write("site/Dockerfile", `FROM ${IMAGES.busybox}\nCOPY . /www\nCMD ["sh", "/www/start"]`);
      return site;
    },

    async image(version, tag) {
      site.write(version);
      await docker("build", "--quiet", "--tag", tag, project.path("site"));
      return tag;
    },

    describe(app, changes = {}) {
      const settings = { image: undefined, healthPath: "/", secrets: ["API_TOKEN"], ...app };
      return project.describe({
        [id]: fixtureEnvironment(port, { postgres: false, ...changes, app: settings }),
      });
    },

    version: async () => (await send(`http://app.test:${port}/`, { to: HOST, from: newClient() })).text,
    firsthop: (command, ...args) => project.firsthop(command, id, ...args),
    releases: async () => JSON.parse(succeeded(await site.firsthop("releases", "--json"))).releases,
  };
  return site;
}

/** The image's ID, or undefined if the engine has none by that name. */
export const imageId = (name) =>
  docker("image", "inspect", "--format", "{{.Id}}", name).catch(() => undefined);
