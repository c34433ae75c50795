/** `firsthop alerts <environment> test`. The agent sends both, so the test takes the way that an alert takes. */
import { askAgent, deployedAgent } from "../backups/agent.ts";
import { openHost } from "../host/host.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";

const RECEIVERS = [
  { receiver: "webhook", setting: "webhookSecret", success: "The webhook took a test message." },
  { receiver: "heartbeat", setting: "heartbeatSecret", success: "The heartbeat took a call." },
] as const;

export async function testAlerts(id: string, options: OutputOptions): Promise<void> {
  const host = await openHost(id);
  const { alerts } = host.environment;
  if (!alerts)
    throw new Failure(`${id} has no alerts. Set alerts.webhookSecret in its description, and deploy.`);
  const agent = await deployedAgent(host);
  if (agent && !agent.isRunning)
    throw new Failure(`${agent.name} is not running. Run "firsthop drift ${id} --repair".`);
  const { deliveries = {} } = agent ? await askAgent(host, agent.container, ["test-alerts"]) : {};
  const described = RECEIVERS.filter(({ setting }) => alerts[setting]);
  if (described.some(({ receiver }) => deliveries[receiver] === undefined))
    throw new Failure(`The alerts of ${id} are not on the host yet. Run "firsthop deploy ${id}" first.`);
  const lines = described.map(({ receiver, setting, success }) =>
    deliveries[receiver]
      ? `The ${receiver} failed: ${deliveries[receiver]}. Check the URL in the secret ${alerts[setting]}, and deploy if you change it.`
      : success,
  );
  report(options, {
    data: { environment: id, failures: deliveries },
    text: lines.join("\n"),
    found: Object.values(deliveries).some(Boolean),
  });
}
