/** The words for each setting, read from the built package's types as an editor reads them. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PAGE, readSettings, valuesOf, withTables } from "../../scripts/settings-page.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { environmentSchema } from "../../stacks/description/schema.ts";
import { traefikFlags } from "../../traefik/flags.ts";

const SETTINGS = readSettings();
const page = readFileSync(PAGE, "utf8");

function pathsIn(schema, above) {
  const { innerType, options, valueType, element, shape } = schema.def;
  if (shape) {
    return Object.entries(shape).flatMap(([key, inner]) => {
      const path = above ? `${above}.${key}` : key;
      return [path, ...pathsIn(inner, path)];
    });
  }
  if (valueType) return pathsIn(valueType, `${above}.<name>`);
  if (element) return pathsIn(element, `${above}[]`);
  return (options ?? (innerType ? [innerType] : [])).flatMap((inner) => pathsIn(inner, above));
}

const keysOf = (path) => path.replace(/^(\w+)\.<name>/, "$1.$1-job").split(".");
const valueAt = (object, path) => keysOf(path).reduce((inner, key) => inner?.[key], object);

const flagsWith = (maxHeaderKb) => traefikFlags({ version: [3, 7, 20], maxHeaderKb });

/** What the sections that have them need. */
const NEEDED = {
  build: { context: "." },
  "workers-job": { command: ["work"] },
  "schedules-job": { cron: "0 3 * * *", command: ["work"] },
  "accessories-job": { image: "team/search:1.2.3" },
  previews: { domain: "*.preview.example.com" },
  dns: { provider: "cloudflare" },
  backups: { repository: "s3:https://s3.example.com/shop" },
};
const describing = (path, value) =>
  keysOf(path).reduceRight(
    (inner, key, index, keys) => ({ ...NEEDED[keys[index - 1]], [key]: inner }),
    value,
  );

test("every setting has its meaning, and its default unless it is needed or only groups others", () => {
  const paths = SETTINGS.map(({ path }) => path);
  expect(paths.toSorted()).toEqual(pathsIn(environmentSchema, "").sort());
  expect(paths).toEqual(expect.arrayContaining(["tls.dns.env", "workers.<name>.command", "waivers[].code"]));

  const isGroup = (path) => paths.some((other) => other.startsWith(`${path}.`));
  expect(SETTINGS.filter(({ meaning }) => !meaning)).toEqual([]);
  expect(SETTINGS.filter(({ path, stated, isNeeded }) => !stated && !isNeeded && !isGroup(path))).toEqual([]);
});

test("the page has every setting, as `npm run docs` would write it", () => {
  expect(page).toBe(withTables(page, SETTINGS));
  expect(SETTINGS.filter(({ path }) => !page.includes(`\n| \`${path}\` `))).toEqual([]);
});

test.for(SETTINGS.filter(({ stated }) => stated).map((setting) => [setting.path, setting]))(
  "the default stated for %s is the real one",
  ([path, setting], { onTestFinished }) => {
    const [usual, dev = usual] = valuesOf(setting);
    if (usual === undefined) {
      // Words will do only where the schema has no value to state.
      const real = valueAt(environmentSchema.parse(describing(path, undefined)), path);
      return expect([undefined, [], {}]).toContainEqual(real);
    }
    const { env } = process;
    process.env = {};
    onTestFinished(() => {
      process.env = env;
    });
    for (const [id, value] of Object.entries({ production: usual, dev })) {
      const [written, leftOut] = [value, undefined].map((each) =>
        readDescription(id, describing(path, each)),
      );
      expect(leftOut.environment).toBeDefined();
      // Its default is applied where Traefik is configured.
      if (path === "edge.maxHeaderKb") expect(flagsWith(value)).toEqual(flagsWith(undefined));
      else expect(written.environment).toEqual(leftOut.environment);
    }
  },
);
