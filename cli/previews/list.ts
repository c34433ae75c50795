import { roughly } from "../../agent/text.ts";
import { isRouted } from "../../stacks/components/index.ts";
import { origin } from "../../stacks/description/origin.ts";
import { previewKey } from "../../stacks/previews/identity.ts";
import { listContainers } from "../host/engine/containers.ts";
import { connectHost } from "../host/host.ts";
import { Register } from "../host/sites/register.ts";
import { findRoot } from "../project/app.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { table } from "../terminal/text.ts";
import { parentStack } from "./parent.ts";
import { takenPlaces } from "./places.ts";

/** Asks the host alone, so it needs neither the state nor a secret. */
export async function list(of: string, options: OutputOptions): Promise<void> {
  const root = findRoot();
  const { environment } = await parentStack(root, of);
  const { name, join, ports, tls } = environment;
  const host = await connectHost(environment, root);
  const places = await takenPlaces(host.docker, environment);
  const sites = (await (await Register.of(host.docker, host, join ?? name))?.sites()) ?? [];

  const previews = await Promise.all(
    places.map(async (place) => {
      const [domain] = sites.find((site) => site.name === place.name)?.domains ?? [];
      const url = domain && (tls ? origin("https", domain, ports.https) : origin("http", domain, ports.http));
      const replicas = await listContainers(host.docker, place, isRouted);
      const isUp = url !== undefined && replicas.some(({ State }) => State === "running");
      return { ...place, environment: previewKey(of, place.id), url, isUp };
    }),
  );
  const max = environment.previews?.max ?? 0;
  const rows = previews.map(({ id, url = "", isUp, since }) => [
    id,
    isUp ? "up" : "not serving",
    roughly(Date.now() - Date.parse(since)),
    url,
  ]);
  const text =
    previews.length === 0
      ? `${of} has no previews.`
      : `${table([["ID", "STATE", "AGE", "URL"], ...rows])}\n\n${previews.length} of at most ${max}.`;
  report(options, { data: { environment: of, max, previews }, text });
}
