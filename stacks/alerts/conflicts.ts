import type { Problem } from "../description/problems.ts";
import type { Environment } from "../description/schema.ts";

export function* alertConflicts({ alerts, swarm }: Environment): Generator<Problem> {
  if (!alerts) return;
  const refuse = (message: string) => ({ path: "alerts", message });
  if (!alerts.webhookSecret && !alerts.heartbeatSecret)
    yield refuse("Nobody would be told. Set webhookSecret, heartbeatSecret or both, or remove this setting.");
  else if (alerts.webhookSecret === alerts.heartbeatSecret)
    yield refuse("The webhook would be called every minute. Give heartbeatSecret a URL of its own.");
  if (swarm)
    yield refuse(
      'The agent cannot see the containers on a swarm\'s other nodes, so it would miss problems. Remove this setting, and run "firsthop status" from CI.',
    );
}
