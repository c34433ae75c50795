/** An app whose release and share of errors are set by variables, for the tests of the release watch. */
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "./http.ts";
import { HOST, IMAGES, newClient, wipe } from "./lab.ts";
import { steadyLoad } from "./load.ts";
import { Project } from "./project.ts";

const PROGRAM = `const { RELEASE, FAILS = 0, HOME_STATUS = 200 } = process.env;
let count = 0;
require("node:http").createServer(({ url }, response) => {
  const isDue = url.startsWith("/page") && Math.floor(++count * FAILS) > Math.floor((count - 1) * FAILS);
  response.statusCode = url === "/" ? Number(HOME_STATUS) : isDue || url.startsWith("/boom") ? 500 : 200;
  if (response.statusCode >= 500) console.error("Error in " + RELEASE);
  setTimeout(() => response.end(RELEASE), { "/slow": 2000, "/report": 120000 }[url] ?? 0);
}).listen(3000);`;

export function flakySite(id, port, changes = {}) {
  const project = new Project(SECRETS);
  const visit = (path, options) =>
    send(`http://app.test:${port}${path}`, { to: HOST, from: newClient(), ...options });
  const describe = (RELEASE, env = {}, more = {}) => {
    const app = {
      image: IMAGES.node,
      command: ["node", "-e", PROGRAM],
      limiter: false,
      replicas: 2,
      stopTimeout: "1s",
    };
    const settings = {
      postgres: false,
      valkey: false,
      ...changes,
      app: { ...app, env: { RELEASE, ...env }, ...more },
    };
    return project.describe({ [id]: fixtureEnvironment(port, settings) });
  };
  return {
    project,
    visit,
    describe,
    ship: (...args) => describe(...args).startShipping("deploy", id).done,
    /** Runs `act` under `kinds` of load, and gives its result with the answers. */
    async under(kinds, act) {
      const load = steadyLoad(kinds);
      const result = await act().finally(load.stop);
      return { ...result, answers: load.answers };
    },
    remove: () => wipe(`firsthop-${id}`).then(() => project.remove()),
  };
}
