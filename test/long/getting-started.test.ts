/**
 * docs/getting-started.md, by its own commands, to a host over SSH. The lab has no internet, so the description also gets
 * the lab's images, ACME server and SSH key, and `verify` gets the address that DNS would give.
 */
import { readFileSync } from "node:fs";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { startPebble } from "../support/certificates.ts";
import { HOST, IMAGES, newClient, OUTSIDE, wipe } from "../support/lab.ts";
import { merged, newcomers } from "../support/newcomer.ts";
import { startReceiver } from "../support/receiver.ts";
import { REPO } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";

const [DESCRIPTION, SECRETS] = ["stacks/environments.ts", ".env.firsthop.production"];
const page = readFileSync(`${REPO}/docs/getting-started.md`, "utf8");
const bucket = new Bucket(9143);
const [pebble, sshd, receiver] = await Promise.all([
  startPebble(),
  startSshd(2207),
  startReceiver(OUTSIDE),
  bucket.start(),
]);
const open = newcomers();

afterAll(() => Promise.all([pebble.stop(), sshd.stop(), receiver.stop(), bucket.remove()]));

const blocksOf = (heading, language) =>
  [
    ...page
      .split(/^#+ /m)
      .find((part) => part.startsWith(heading))
      .matchAll(/^```(\w+)\n(.*?)^```/gms),
  ]
    .filter(([, each]) => each === language)
    .map(([, , code]) => code);

test("a Next.js app goes live, with a backup and an alert", async () => {
  const app = open(`${REPO}/test/long/newcomers/next`, { name: "next-shop-dev" });
  onTestFinished(() => wipe("next-shop-production"), 120_000);
  const edit = (pattern, text) => {
    expect(app.read(DESCRIPTION)).toMatch(pattern);
    app.write(DESCRIPTION, app.read(DESCRIPTION).replace(pattern, text));
  };
  const addSecrets = (secrets) =>
    app.write(
      SECRETS,
      app.read(SECRETS) +
        Object.entries(secrets)
          .map(([name, value]) => `${name}=${value}\n`)
          .join(""),
    );
  async function follow(heading) {
    for (const line of blocksOf(heading, "sh").join("").trim().split("\n")) {
      const command = line
        .replace(/ +#.*/, "")
        .replace(/verify dev$/, `$& --connect ${HOST}:${app.port}`)
        .replace(/verify production$/, `$& --connect ${HOST}`);
      console.log(`$ ${command}\n${await app.sh(`echo y | ${command}`)}`);
    }
  }

  await app.install("npm install");
  console.log(await app.sh("npx firsthop init"));
  const [auth, ...others] = blocksOf("Next.js", "ts");
  app.write("src/lib/auth.ts", merged(app.read("src/lib/auth.ts"), auth, "firsthop(limiter)"));
  for (const code of others) app.write(/^\/\/ (\S+)/.exec(code)[1], code);
  await follow("3. Run it");
  const from = newClient();
  const statuses = [];
  for (let count = 0; count < 4; count++)
    statuses.push((await app.signIn("ann@example.com", "wrong password", from)).status);
  expect(statuses).toEqual([401, 401, 401, 429]);

  app.write("pebble.pem", pebble.root);
  app.env.NODE_EXTRA_CA_CERTS = app.path("pebble.pem");
  const lab = {
    ...sshd.settings,
    tls: pebble.tls,
    edge: { image: IMAGES.traefik },
    valkey: { image: IMAGES.valkey },
    postgres: { image: IMAGES.postgres },
    agent: { image: IMAGES.node },
    backups: { image: IMAGES.restic },
    toolsImage: IMAGES.busybox,
  };
  edit(/\/\/ domain: .*/, 'domain: "example.test",');
  edit(/\/\/ engine: .*/, `...${JSON.stringify(lab)},`);
  await follow("4. Put it");

  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = BUCKET_SECRETS;
  addSecrets({ AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY });
  edit(
    /\/\/ backups: \{ repository: "[^"]*"/,
    `backups: { image: "${IMAGES.restic}", repository: "${bucket.repository}"`,
  );
  await follow("5. Keep backups");
  expect(bucket.objects("snapshots")).not.toEqual([]);

  addSecrets({
    ALERT_URL: receiver.secrets.TF_VAR_ALERT_URL,
    HEARTBEAT_URL: receiver.secrets.TF_VAR_HEARTBEAT_URL,
  });
  edit("// alerts:", "alerts:");
  await follow("6. Be told");
  expect(receiver.messages.map(({ text }) => text)).toEqual([expect.stringContaining("This is a test.")]);
  expect([receiver.heartbeats.length > 0, sshd.logins() > 0]).toEqual([true, true]);
});
