/**
 * Reads a client's first messages, so that only the tunnel's own role is tried. Postgres would also let the app's in.
 * Each is a length, a code and a body: https://www.postgresql.org/docs/current/protocol-message-formats.html
 */
import type { Socket } from "node:net";

const CODES = { cancel: 80877102, ssl: 80877103, gssEncryption: 80877104 };
const HEADER_BYTES = 8;
/** Postgres's own limit. */
const MOST_BYTES = 10_000;
const PATIENCE_MS = 60_000;

/** Returns whether to pass the client on. If so, its next bytes are its startup message or its cancel request. */
export async function admit(client: Socket, user: string): Promise<boolean> {
  client.setTimeout(PATIENCE_MS, () => client.destroy());
  for (;;) {
    const message = await readMessage(client);
    if (!message) return false;
    const code = message.readUInt32BE(4);
    // The way to the host is as private as the engine's connection.
    if (code === CODES.ssl || code === CODES.gssEncryption) {
      client.write("N");
      continue;
    }
    if (code !== CODES.cancel && !namesOnly(message, user)) {
      client.write(errorResponse("This tunnel takes only the user and the password in its URL."));
      return false;
    }
    client.setTimeout(0).unshift(message);
    return true;
  }
}

/** The body holds names and values in turn, each ended by a zero. A name may come twice. */
function namesOnly(startup: Buffer, user: string): boolean {
  const words = startup.subarray(HEADER_BYTES).toString("latin1").split("\0");
  const users = words.filter((_, index) => index % 2 === 1 && words[index - 1] === "user");
  return users.length > 0 && users.every((each) => each === user);
}

function errorResponse(text: string): Buffer {
  const fields = Buffer.from(`SFATAL\0VFATAL\0C28000\0M${text}\0\0`);
  const header = Buffer.from("E....");
  header.writeUInt32BE(fields.length + 4, 1);
  return Buffer.concat([header, fields]);
}

/** Undefined if the client left, or does not speak Postgres's protocol. */
async function readMessage(client: Socket): Promise<Buffer | undefined> {
  const start = await readBytes(client, 4);
  const length = start?.readUInt32BE() ?? 0;
  if (!start || length < HEADER_BYTES || length > MOST_BYTES) return undefined;
  const rest = await readBytes(client, length - start.length);
  return rest && Buffer.concat([start, rest]);
}

function readBytes(client: Socket, count: number): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const finish = (bytes?: Buffer) => {
      client.off("readable", read).off("end", leave).off("close", leave);
      resolve(bytes?.length === count ? bytes : undefined);
    };
    const leave = () => finish();
    const read = () => {
      const bytes: Buffer | null = client.read(count);
      if (bytes) finish(bytes);
    };
    client.on("readable", read).on("end", leave).on("close", leave);
    if (client.readable) read();
    else leave();
  });
}
