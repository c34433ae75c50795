import { cpSync, existsSync, mkdirSync, realpathSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { expect } from "vitest";
import { send, tally } from "./http.ts";
import { docker, HOST, IMAGES, newClient } from "./lab.ts";
import { Project, succeeded } from "./project.ts";
import { REPO } from "./run.ts";

const SERVER = `const { createServer } = require("node:http");
const { createLimiter } = require("firsthop/middleware");
const { nodeLimiter } = require("firsthop/node");

const limit = nodeLimiter(createLimiter());
createServer((request, response) => limit(request, response, () => response.end("ok"))).listen(process.env.PORT);
`;

/** Somebody's small CommonJS app, which sees nothing of this checkout but the package that it installs. */
export class Adopter extends Project {
  constructor(name, port) {
    const path = process.env.PATH.split(":").filter((folder) => !folder.startsWith(REPO));
    super({ FIRSTHOP_DEV_PORT: String(port), npm_config_prefer_offline: "true", NODE_ENV: undefined });
    Object.assign(this, { port, name: `${name}-dev` });
    this.env.PATH = [this.path("node_modules/.bin"), ...path].join(":");
    rmSync(this.path("cdktf.json"));
    this.write(
      "package.json",
      JSON.stringify({ name, type: "commonjs", scripts: { start: "node server.js" } }),
    );
    this.write("server.js", SERVER);
  }

  /** Runs a command that installs packages, in the network that the tests were started from. */
  async online(...command) {
    return succeeded(await this.run("nsenter", [`--net=${process.env.FIRSTHOP_HOME_NETWORK}`, ...command]));
  }

  /** A lab build has no registry, so its Node image gets npm and a cache of this app's packages. */
  async prepareOfflineBuild(...files) {
    const image = new Project();
    mkdirSync(image.path("app"));
    for (const file of ["package.json", "package-lock.json", ...files])
      cpSync(this.path(file), image.path(`app/${file}`));
    await this.online(
      "npm",
      "ci",
      "--omit=dev",
      "--prefix",
      image.path("app"),
      "--cache",
      image.path("cache"),
    );
    cpSync(dirname(dirname(realpathSync(`${dirname(process.execPath)}/npm`))), image.path("npm"), {
      recursive: true,
    });
    const registry = succeeded(await this.run("npm", ["config", "get", "registry"])).trim();
    image.write(".dockerignore", "app").write(
      "Dockerfile",
      `FROM ${IMAGES.node}
COPY npm /opt/npm
COPY cache /opt/cache
RUN rm -f /usr/local/bin/npm && printf '#!/bin/sh\\nexec node /opt/npm/bin/npm-cli.js "$@"\\n' >/usr/local/bin/npm && chmod +x /usr/local/bin/npm
ENV npm_config_offline=true npm_config_audit=false npm_config_cache=/opt/cache npm_config_registry=${registry}`,
    );
    this.env.FIRSTHOP_NODE_IMAGE = `firsthop-lab/node-${this.name}:22`;
    await docker("build", "--quiet", "--tag", this.env.FIRSTHOP_NODE_IMAGE, image.directory);
    image.remove();
  }

  /** From a project that `init` has set up to a limited app with no drift. */
  async expectToDeploy() {
    expect(succeeded(await this.run("firsthop", ["doctor"])).match(/^ok /gm)).toHaveLength(9);
    // On Node 24, where cdktf's own command line does not run.
    const env = { PATH: `${dirname(process.env.FIRSTHOP_NODE_24)}:${this.env.PATH}` };
    expect((await this.run("node", ["--version"], { env })).stdout).toMatch(/^v24\./);
    expect(existsSync(this.path("node_modules/cdktf-cli"))).toBe(false);
    const printed = succeeded(await this.run("firsthop", ["deploy", "dev", "--yes"], { env }));
    expect(printed).toMatch(/RUN .*npm ci|COPY runtime/);
    expect(printed).toMatch(/✓ Build the image.*✓ Switch the routes.*dev is deployed: http/s);

    const from = newClient();
    const signIn = (number) =>
      send(`http://${HOST}:${this.port}/api/auth/sign-in/email`, {
        from,
        json: { email: `${number}@example.com` },
      });
    const answers = await Promise.all([1, 2, 3, 4].map(signIn));
    expect(tally(answers.map(({ status }) => status))).toEqual({ 200: 3, 429: 1 });
    expect(answers.find(({ status }) => status === 429).json().retryAfter).toBeGreaterThan(0);
    succeeded(await this.run("firsthop", ["drift", "dev"]));
  }
}
