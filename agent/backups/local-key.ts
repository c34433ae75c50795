/**
 * restic spends half a second of CPU on its password each time that it starts, even on an empty one, and has no setting
 * for that. A backup starts it several times. So the host's own repository, which has no password to protect, gets a key
 * file with the cheapest scrypt. The format is in restic's design document, under "Keys, Encryption and MAC".
 */
import { createCipheriv, randomBytes, scryptSync } from "node:crypto";
import { poly1305 } from "@noble/ciphers/_poly1305.js";

const COST = { N: 2, r: 1, p: 1 };

/** `masterKey` is the output of `restic cat masterkey`. */
export function passwordlessKeyFile(masterKey: string): string {
  const [salt, nonce] = [randomBytes(64), randomBytes(16)];
  const derived = scryptSync("", salt, 64, COST);
  const ciphertext = createCipheriv("aes-256-ctr", derived.subarray(0, 32), nonce).update(masterKey);
  const mask = createCipheriv("aes-128-ecb", derived.subarray(32, 48), null).update(nonce);
  const mac = poly1305(ciphertext, Buffer.concat([derived.subarray(48), mask]));
  return JSON.stringify({
    created: new Date().toISOString(),
    kdf: "scrypt",
    ...COST,
    salt: salt.toString("base64"),
    data: Buffer.concat([nonce, ciphertext, mac]).toString("base64"),
  });
}
