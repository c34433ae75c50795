/** What the stack tells the agent to watch. */

export const HEALTH_VARIABLE = "FIRSTHOP_HEALTH";
/** These hold the URLs. */
export const WEBHOOK_VARIABLE = "FIRSTHOP_WEBHOOK_URL";
export const HEARTBEAT_VARIABLE = "FIRSTHOP_HEARTBEAT_URL";

/** In the volume of tools, which every container with a user's image mounts. A deploy makes it. */
export const VITALS_PIPE = "vitals";
/** A command that holds the environment's lock keeps touching this file in the agent's container. */
export const PLANNED_WORK = { file: "/tmp/planned-work", renewSeconds: 15, lastsSeconds: 45 } as const;

export const FORMATS = ["slack", "discord", "ntfy", "json"] as const;
export type Format = (typeof FORMATS)[number];

/** The containers of one component, whose health checks report to the agent. */
export interface Reporting {
  readonly group: string;
  /** Between two health checks. */
  readonly intervalSeconds: number;
  /** The longest that a backup pauses it. */
  readonly pauseSeconds: number;
}

export interface HealthConfig {
  readonly environment: string;
  readonly url: string;
  /** The edge's host name. A guest may not read its metrics, which name every site. */
  readonly edge: { readonly host: string; readonly isOwn: boolean; readonly router: string };
  /** Absent where the environment is only an edge. */
  readonly site?:
    | { readonly host: string; readonly isHttps: boolean; readonly healthPath: string }
    | undefined;
  /** Those that need a certificate. */
  readonly domains: readonly string[];
  /** One name for all replicas, and the port of their metrics. */
  readonly limiters?: { readonly host: string; readonly port: number } | undefined;
  readonly stores: readonly string[];
  readonly reporting: readonly Reporting[];
  readonly schedules: readonly string[];
  /** Absent where nobody is to be told. */
  readonly alerts?: { readonly format?: Format | undefined } | undefined;
  /** The agent's own variables that no message may show. */
  readonly secretVariables: readonly string[];
}
