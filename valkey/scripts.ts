import { VALKEY } from "./config.ts";

export const VALKEY_CONFIG_VARIABLE = "VALKEY_CONFIG";
export const VALKEY_CONFIG_FILE = "/tmp/valkey.conf";
export const VALKEY_OPERATOR = "operator";
const OPERATOR_PASSWORD_FILE = "/tmp/operator";

/** On the volume, for the agent, which mounts it: a socket, and the password of a user who may only ask for a snapshot and for INFO. */
export const VALKEY_BACKUP = {
  user: "backup",
  rules: "-@all +sync +replconf +info",
  socket: ".socket",
  passwordFile: ".backup-password",
} as const;

/** The arguments of start.sh. */
export const VALKEY_START_ARGUMENTS = [
  VALKEY_CONFIG_FILE,
  OPERATOR_PASSWORD_FILE,
  `${VALKEY.dataDirectory}/${VALKEY_BACKUP.passwordFile}`,
  `${VALKEY.dataDirectory}/${VALKEY_BACKUP.socket}`,
  VALKEY.loginFile,
];

/** A command to run in the container. Without -e, valkey-cli exits 0 on NOAUTH and LOADING. */
export function valkeyCli(...args: string[]): string[] {
  const script = `VALKEYCLI_AUTH=$(cat ${OPERATOR_PASSWORD_FILE}) exec valkey-cli -e --user ${VALKEY_OPERATOR} "$@"`;
  return ["sh", "-c", script, "valkey-cli", ...args];
}
