/** The file to edit: one description per environment. Every setting is in docs/settings.md. */
import type { Environments } from "./index.ts";

const { env } = process;

const migrate = ["node", "migrate.js"];
const workers = { jobs: { command: ["node", "worker.js"] } };
const volumes = { uploads: "/uploads" };
const schedules = { sweep: { cron: "30 4 * * *", timeZone: "Europe/Lisbon", command: ["node", "sweep.js"] } };

export const environments = {
  // Needs no input: it makes up its own secrets, and listens on 127.0.0.1:8080.
  dev: {
    app: {
      build: { context: "example", args: { NODE_IMAGE: env.FIRSTHOP_NODE_IMAGE } },
      env: { RELEASE: env.RELEASE || "dev" },
      migrate,
      volumes,
    },
    workers,
    schedules,
  },

  // Shares production's host, Traefik and ports.
  staging: {
    domain: "staging.example.com",
    engine: "ssh://deploy@host.example.com",
    edge: { join: "firsthop-production" },
    basicAuth: { user: "team", passwordSecret: "SITE_PASSWORD" },
    previews: { domain: "*.preview.example.com" },
    app: { image: env.APP_IMAGE || undefined, migrate, volumes },
    workers,
    schedules,
    limits: { credentialIp: { limit: 30, window: "10s" } },
    secretsFile: ".env.staging",
  },

  production: {
    domain: ["example.com", "www.example.com"],
    engine: "ssh://deploy@host.example.com",
    tls: { email: "ops@example.com" },
    app: { image: env.APP_IMAGE || undefined, replicas: 2, migrate, volumes },
    workers,
    schedules,
    valkey: { maxMemoryMb: 512 },
    postgres: { memoryMb: 2048 },
    secretsFile: ".env.production",
  },
} satisfies Environments;
