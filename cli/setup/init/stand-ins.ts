/** The shell that gives a build stand-ins for the app's secrets, and keeps them out of what it makes. */
import { SERVER_ENV, STAND_IN, standIn, URL_NAME } from "../../../stacks/resources/build-variables.ts";
import { type App, firstFile, sourceFiles } from "./app.ts";
import type { Framework } from "./frameworks.ts";
import type { Secret } from "./variables.ts";

/** These turn files into files, and run none of them. */
const COMPILER =
  /^(npx )?(tsc|tsc-alias|tsup|tsdown|esbuild|swc|babel|nest|rimraf|rm|cp|mkdir|prisma generate)( |$)/;

export const REFUSE_STAND_INS = [
  `if grep -rsoE "stand-in-[0-9a-f-]{37}[A-Za-z0-9_]+" .next .output build dist | grep .; then`,
  `echo "The build wrote a secret's stand-in into the files above. Read that variable as the app runs, or move it to app.env if it is public."; exit 1; fi`,
].join(" \\\n    ");

/** Where it does not, a change of app.env needs no new build. */
export function buildLoadsApp({ scripts }: App, { isBundled }: Framework): boolean {
  // "prisma generate" loads this file, which may insist on its variables.
  if (firstFile(...sourceFiles("prisma.config"))) return true;
  if (!scripts.build) return false;
  return isBundled || !scripts.build.split(/\s*&&\s*/).every((command) => COMPILER.test(command));
}

export function standInExports(secrets: readonly Secret[], hasAuth: boolean): string[] {
  return [
    `${STAND_IN}=stand-in-$(node -p "crypto.randomUUID()")`,
    ...(hasAuth ? [`export BETTER_AUTH_SECRET=${standIn("BETTER_AUTH_SECRET")}`] : []),
    `eval "$${SERVER_ENV}"`,
    ...secrets.flatMap((secret) => {
      const { name } = secret;
      const start = startOf(secret);
      return start ? [`${name}=\${${name}:+${start}$${STAND_IN}-${name}}`] : [];
    }),
  ];
}

/** How the example's value starts, which a validator or a client may insist on: a URL's scheme, or as in `sk_test_`. */
function startOf({ name, example = "" }: Secret): string | undefined {
  const scheme = /^[a-z][a-z+]*:\/\//.exec(example)?.[0];
  if (scheme)
    return scheme.startsWith("http") && URL_NAME.test(name) ? undefined : `${scheme}stand-in.invalid/`;
  return /^(sk|rk|re|whsec|ghp|xoxb|phc)[_-]((test|live)_)?/.exec(example)?.[0];
}
