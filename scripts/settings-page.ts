/** Writes the tables of docs/settings.md from the built package's types, which are what a user's editor reads. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { API, SymbolFlags, type Type } from "typescript/sync";

const TYPES = join(import.meta.dirname, "../dist/stacks/index.d.ts");
export const PAGE = join(import.meta.dirname, "../docs/settings.md");

/** Each table follows a marker that names its top-level settings. */
const TABLE = /^(<!-- npm run docs: (.*) -->\n\n)(?:\|.*\n)*/gm;

export interface Setting {
  /** Such as `app.port`, `workers.<name>.command` or `waivers[].code`. */
  readonly path: string;
  readonly meaning: string;
  readonly isNeeded: boolean;
  /** The text of `@default`: words, a JSON value, or `VALUE; dev: VALUE`. */
  readonly stated?: string;
}

export function readSettings(): Setting[] {
  const api = new API();
  const program = api.createProgram([TYPES], { strict: true, types: [] });
  const { checker } = program.getProject();

  const within = (type: Type, above: string): Setting[] => {
    if (type.isUnionType()) return type.getTypes().flatMap((each) => within(each, above));
    if (!type.isObjectType()) return [];
    const [items] = checker.getIndexInfosOfType(type);
    if (items) return within(items.valueType, above + (checker.isArrayType(type) ? "[]" : ".<name>"));
    return checker.getPropertiesOfType(type).flatMap((symbol) => {
      const path = above ? `${above}.${symbol.name}` : symbol.name;
      const setting = {
        path,
        meaning: checker.getDocumentationCommentOfSymbol(symbol).replace(/\s+/g, " ").trim(),
        isNeeded: !(symbol.flags & SymbolFlags.Optional),
        stated: checker
          .getJsDocTagsOfSymbol(symbol)
          .find(({ name }) => name === "default")
          ?.text?.trim(),
      };
      // The limiter has a page of its own, and a backend's settings are Terraform's.
      const isOurs = path !== "limits" && path !== "backend";
      return [setting, ...(isOurs ? within(checker.getTypeOfSymbol(symbol), path) : [])];
    });
  };

  try {
    const exports = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(TYPES)));
    const description = checker.getAliasedSymbol(exports.find(({ name }) => name === "Description"));
    return within(checker.getDeclaredTypeOfSymbol(description), "");
  } finally {
    api.close();
  }
}

/** The stated default for any environment, and then dev's if it differs. Empty where it is in words. */
export function valuesOf({ stated = "" }: Setting): unknown[] {
  try {
    return stated.split("; dev: ").map((value) => JSON.parse(value));
  } catch {
    return [];
  }
}

function defaultOf(setting: Setting): string {
  const values = valuesOf(setting).map((value) => `\`${JSON.stringify(value)}\``);
  const words = setting.stated?.replace(/\S*<\w+>|\b[a-z]+[A-Z.][\w.]+/g, "`$&`");
  return setting.isNeeded ? "needed" : values.join("; `dev`: ") || (words ?? "");
}

/** Aligned as the formatter would. */
function table(titles: string[], rows: string[][]): string {
  const widths = titles.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column].length)),
  );
  return [titles, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |\n`)
    .join("");
}

export function withTables(page: string, settings: readonly Setting[]): string {
  return page.replace(TABLE, (_, marker, keys: string) => {
    const rows = keys
      .split(" ")
      .flatMap((key) => settings.filter(({ path }) => path.split(/\W/)[0] === key))
      .map((setting) => [`\`${setting.path}\``, defaultOf(setting), setting.meaning]);
    return marker + table(["Setting", "Default", "Meaning"], rows);
  });
}

if (import.meta.main) writeFileSync(PAGE, withTables(readFileSync(PAGE, "utf8"), readSettings()));
