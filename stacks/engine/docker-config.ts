/** What the user's own `docker` command is set up to do: its current context, and its logins. */
import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { canonicalRegistry, DOCKER_HUB, HUB_LOGIN_SERVER } from "../description/images.ts";
import type { Login as RegistryLogin } from "../steps.ts";

const TLS_FILES = ["ca.pem", "cert.pem", "key.pem"];
const HELPER_TIMEOUT_MS = 30_000;

export interface Config {
  readonly currentContext?: string;
  readonly auths?: Readonly<Record<string, { readonly auth?: string }>>;
  readonly credsStore?: string;
  readonly cliPluginsExtraDirs?: readonly string[];
  readonly credHelpers?: Readonly<Record<string, string>>;
}

interface ContextMeta {
  readonly Endpoints?: { readonly docker?: { readonly Host?: string; readonly SkipTLSVerify?: boolean } };
}

export interface DockerContext {
  readonly name: string;
  /** Absent where DOCKER_HOST decides, when Terraform runs. */
  readonly host?: string;
  /** The folder of the TLS files. */
  readonly certPath?: string;
  /** Why it cannot be used. Only an environment that needs it may fail for this. */
  readonly problem?: string;
}

type Login = Omit<RegistryLogin, "address">;

const configFolder = () => resolve(process.env.DOCKER_CONFIG || join(homedir(), ".docker"));
export const readConfig = () => read<Config>(configFile());
export const configFile = () => join(configFolder(), "config.json");

/** As for `docker`, a file that cannot be read says nothing. */
function read<T>(file: string): Partial<T> {
  try {
    return JSON.parse(readFileSync(file, "utf8")) ?? {};
  } catch {
    return {};
  }
}

/** In `docker`'s order: DOCKER_HOST, DOCKER_CONTEXT, then what `docker context use` chose. */
export function currentContext(): DockerContext {
  const { DOCKER_HOST, DOCKER_CONTEXT } = process.env;
  const name = DOCKER_HOST ? undefined : DOCKER_CONTEXT || readConfig().currentContext;
  return name && name !== "default" ? storedContext(name) : defaultContext();
}

function defaultContext(): DockerContext {
  const { DOCKER_HOST = "", DOCKER_CERT_PATH, DOCKER_TLS, DOCKER_TLS_VERIFY } = process.env;
  const name = "default";
  if (!DOCKER_HOST || /^(?!tcp:)\w+:\/\//.test(DOCKER_HOST)) return { name };
  const host = tcpAddress(DOCKER_HOST);
  const isTls = DOCKER_TLS_VERIFY || DOCKER_TLS || (DOCKER_CERT_PATH && host.endsWith(":2376"));
  return isTls ? withTls({ name, host }, resolve(DOCKER_CERT_PATH || configFolder())) : { name, host };
}

function storedContext(name: string): DockerContext {
  const id = hash("sha256", name);
  const contexts = join(configFolder(), "contexts");
  const endpoint = read<ContextMeta>(join(contexts, "meta", id, "meta.json")).Endpoints?.docker;
  if (!endpoint?.Host) {
    return {
      name,
      problem: `The Docker context "${name}" is not in ${contexts}. Choose one that "docker context ls" lists, or set the environment's engine.`,
    };
  }
  if (!endpoint.Host.startsWith("tcp://")) return { name, host: endpoint.Host };
  const context = { name, host: tcpAddress(endpoint.Host) };
  const certPath = join(contexts, "tls", id, "docker");
  return endpoint.SkipTLSVerify || existsSync(certPath) ? withTls(context, certPath) : context;
}

function tcpAddress(host: string): string {
  const address = host.replace(/^tcp:\/\/|\/$/g, "");
  return `tcp://${address}${/:\d+$/.test(address) ? "" : ":2375"}`;
}

function withTls(context: DockerContext, certPath: string): DockerContext {
  const lacking = TLS_FILES.filter((file) => !existsSync(join(certPath, file)));
  if (lacking.length === 0) return { ...context, certPath };
  return {
    ...context,
    problem: `${context.host} is reached over TLS, and ${certPath} lacks ${lacking.join(" and ")}. Terraform's provider needs an authority, a certificate and a key. Add them, or set the environment's engine.`,
  };
}

/** The key under which the config knows a registry. */
function entryFor({ auths, credHelpers }: Config, registry: string): string | undefined {
  const keys = [...Object.keys(credHelpers ?? {}), ...Object.keys(auths ?? {})];
  // Docker Desktop keeps its own tokens beside the login, under longer addresses.
  if (registry === DOCKER_HUB && keys.includes(HUB_LOGIN_SERVER)) return HUB_LOGIN_SERVER;
  return keys.find((key) => canonicalRegistry(key) === registry);
}

export function hasLogin(registry: string): boolean {
  return entryFor(readConfig(), registry) !== undefined;
}

/** What `docker login` stored, from the credential helper if there is one. */
export function dockerLogin(registry: string): Login | undefined {
  const config = readConfig();
  const key = entryFor(config, registry);
  if (key === undefined) return undefined;
  const helper = config.credHelpers?.[key] ?? config.credsStore;
  if (helper) return askHelper(helper, key);
  const [username, password] = Buffer.from(config.auths?.[key]?.auth ?? "", "base64")
    .toString()
    .split(/:(.*)/s);
  return username && password ? { username, password } : undefined;
}

function askHelper(helper: string, server: string): Login | undefined {
  const options = { input: server, encoding: "utf8", timeout: HELPER_TIMEOUT_MS } as const;
  try {
    const { Username, Secret } = JSON.parse(
      spawnSync(`docker-credential-${helper}`, ["get"], options).stdout,
    );
    return Username && Secret ? { username: Username, password: Secret } : undefined;
  } catch {
    // It is missing, or has no such login. Public images need none.
    return undefined;
  }
}
