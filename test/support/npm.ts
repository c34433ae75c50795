/** The lab has no route out, so builds that install packages get them through a relay. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, realpathSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { docker, IMAGES, OUTSIDE } from "./lab.ts";
import { Project } from "./project.ts";
import { must, REPO } from "./run.ts";

/** `env` points every package manager at the relay. `image` is the lab's Node image, with npm and that `env`. */
export async function startNpmRelay(port = 0) {
  const socket = createServer().listen(port, OUTSIDE);
  await once(socket, "listening");
  const url = `http://${OUTSIDE}:${socket.address().port}`;
  const upstream = await must("npm", ["config", "get", "registry"]);
  const command = [process.execPath, `${REPO}/test/support/npm-relay.ts`, upstream];
  const relay = spawn("nsenter", [`--net=${process.env.FIRSTHOP_HOME_NETWORK}`, ...command], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  relay.send("socket", socket);
  await once(relay, "message");
  socket.close();

  const env = {
    npm_config_registry: url,
    pnpm_config_registry: url,
    YARN_NPM_REGISTRY_SERVER: url,
    YARN_UNSAFE_HTTP_WHITELIST: OUTSIDE,
    YARN_ENABLE_TELEMETRY: "0",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
    pnpm_config_update_notifier: "false",
    DO_NOT_TRACK: "1",
  };
  return { env, image: await imageWithNpm(env), close: () => relay.kill() };
}

async function imageWithNpm(env) {
  const context = new Project();
  const npm = dirname(dirname(realpathSync(`${dirname(process.execPath)}/npm`)));
  cpSync(npm, context.path("npm"), { recursive: true });
  // Packages' own programs link against these parts of glibc, which Node does not load.
  for (const name of ["libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libresolv.so.2"])
    cpSync(`/lib/x86_64-linux-gnu/${name}`, context.path(`lib/${name}`), { dereference: true });
  const variables = Object.entries({ ...env, LD_LIBRARY_PATH: "/usr/local/lib" }).map((entry) =>
    entry.join("="),
  );
  context.write(
    "Dockerfile",
    `FROM ${IMAGES.node}
COPY npm /opt/npm
COPY lib /lib/x86_64-linux-gnu
RUN for name in npm npx; do printf '#!/bin/sh\\nexec node /opt/npm/bin/%s-cli.js "$@"\\n' $name >/usr/local/bin/$name; chmod +x /usr/local/bin/$name; done
ENV ${variables.join(" ")}`,
  );
  // Each relay has an image of its own, as several may serve one engine.
  const tag = `firsthop-lab/node-with-npm:${new URL(env.npm_config_registry).port}`;
  await docker("build", "--quiet", "--tag", tag, context.directory);
  context.remove();
  return tag;
}
