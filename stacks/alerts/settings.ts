import { z } from "zod";
import { FORMATS, HEARTBEAT_VARIABLE, WEBHOOK_VARIABLE } from "../../agent/health/config.ts";
import { type Section, secretName } from "../description/values.ts";

/** Whoever pastes the URL itself must not see it again in a message about names. */
const urlSecret = z
  .string()
  .refine((value) => !value.includes("://"), {
    abort: true,
    error:
      'is a URL, and a URL is a secret. Put it in the secrets, and write its name here, such as "ALERT_URL".',
  })
  .pipe(secretName);

export class AlertSettings {
  /** The name of the secret with the URL that [each problem is posted to](monitoring.md#alerts). @default none */
  webhookSecret = urlSecret.optional();
  /** The name of the secret with the URL that is [called each minute while all is well](monitoring.md#the-heartbeat). @default none */
  heartbeatSecret = urlSecret.optional();
  /** The form of a message: `"slack"`, `"discord"`, `"ntfy"` or `"json"`. @default by the webhook's URL */
  format = z.enum(FORMATS).optional();
}

export type Alerts = z.output<Section<AlertSettings>>;

/** The agent's variables that hold the URLs, each with its secret's name. */
export function alertSecrets(alerts: Alerts | undefined): Record<string, string> {
  return {
    ...(alerts?.webhookSecret && { [WEBHOOK_VARIABLE]: alerts.webhookSecret }),
    ...(alerts?.heartbeatSecret && { [HEARTBEAT_VARIABLE]: alerts.heartbeatSecret }),
  };
}
