export const VALKEY_CONFIG_VARIABLE = "VALKEY_CONFIG";
export const VALKEY_CONFIG_FILE = "/tmp/valkey.conf";
export const VALKEY_OPERATOR = "operator";
const OPERATOR_PASSWORD_FILE = "/tmp/operator";

/**
 * The config arrives in the environment, as Docker cannot copy a file into a read-only container.
 * The operator's password is new at each start and never leaves the container.
 */
export const VALKEY_START_SCRIPT = `set -eu
umask 077
head -c 32 /dev/urandom | sha256sum | cut -c 1-64 >${OPERATOR_PASSWORD_FILE}
printf '%s\\nuser ${VALKEY_OPERATOR} on >%s ~* &* +@all\\n' "$${VALKEY_CONFIG_VARIABLE}" "$(cat ${OPERATOR_PASSWORD_FILE})" >${VALKEY_CONFIG_FILE}
exec valkey-server ${VALKEY_CONFIG_FILE}`;

/** A command to run in the container. Without -e, valkey-cli exits 0 on NOAUTH and LOADING. */
export function valkeyCli(...args: string[]): string[] {
  const script = `VALKEYCLI_AUTH=$(cat ${OPERATOR_PASSWORD_FILE}) exec valkey-cli -e --user ${VALKEY_OPERATOR} "$@"`;
  return ["sh", "-c", script, "valkey-cli", ...args];
}
