export interface ValkeyDirectives {
  /** As in Valkey, names ignore case and the last of each wins. */
  readonly settings: ReadonlyMap<string, string>;
  /** Each user's ACL rules, in order. */
  readonly users: ReadonlyMap<string, readonly string[]>;
}

/** Reads a config file, or the answer to ACL LIST. */
export function readDirectives(text: string): ValkeyDirectives {
  const settings = new Map<string, string>();
  const users = new Map<string, string[]>();
  for (const line of text.split("\n").map((each) => each.trim())) {
    if (line === "" || line.startsWith("#")) continue;
    const [name = "", ...values] = line.split(/\s+/).map((word) => word.replace(/^(["'])(.*)\1$/, "$2"));
    if (name.toLowerCase() === "user") users.set(values[0] ?? "", values.slice(1));
    else settings.set(name.toLowerCase(), values.join(" "));
  }
  return { settings, users };
}
