import { timingSafeEqual } from "node:crypto";
import { EDGE_SECRET_HEADER, type Env, isProduction, readEnv } from "../env.ts";
import { LimiterError, show } from "../errors.ts";
import type { LimiterOptions } from "../options.ts";
import { type Address, parseAddress } from "./address.ts";

export interface AddressSource {
  readonly header: string | undefined;
  /** The client's address, or why there is none. The reason quotes nothing that the client sent. */
  read(request: Request): Address | string;
}

export function addressSource(env: Env, socketAddress: LimiterOptions["socketAddress"]): AddressSource {
  const header = readEnv(env, "CLIENT_IP_HEADER");
  if (header !== undefined) return { header, read: fromHeader(header, readEnv(env, "EDGE_SECRET")) };
  if (socketAddress)
    return { header, read: fromSocket(socketAddress === true ? attachedAddress : socketAddress) };
  if (!isProduction(env)) return { header, read: () => "neither CLIENT_IP_HEADER nor socketAddress is set" };
  throw new LimiterError(
    "NO_CLIENT_IP",
    "CLIENT_IP_HEADER is not set, so clients cannot be told apart.",
    "Set it to the header that your proxy overwrites, such as X-Real-Ip, or with no proxy pass socketAddress: true.",
  );
}

function fromHeader(header: string, edgeSecret: string | undefined): AddressSource["read"] {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(header)) {
    throw new LimiterError(
      "BAD_CLIENT_IP_HEADER",
      `CLIENT_IP_HEADER is ${show(header)}, which is not a header name.`,
      "Name exactly one header, such as X-Real-Ip.",
    );
  }
  const proof = edgeSecret === undefined ? undefined : Buffer.from(edgeSecret);
  const name = header.toLowerCase();
  const proofName = EDGE_SECRET_HEADER.toLowerCase();
  return ({ headers }) => {
    if (proof && !sameBytes(proof, Buffer.from(headers.get(proofName) ?? ""))) {
      return `${EDGE_SECRET_HEADER} does not match EDGE_SECRET, so the request did not come through the edge`;
    }
    const value = headers.get(name);
    if (!value) return `the ${header} header (CLIENT_IP_HEADER) is missing`;
    return parseAddress(value) ?? `the ${header} header (CLIENT_IP_HEADER) does not hold exactly one address`;
  };
}

function fromSocket(addressOf: (request: Request) => string | undefined): AddressSource["read"] {
  return (request) => parseAddress(addressOf(request) ?? "") ?? "socketAddress gave no address";
}

function attachedAddress(request: Request): string | undefined {
  return (request as { ip?: string }).ip;
}

export function sameBytes(expected: Buffer, given: Buffer): boolean {
  return expected.length === given.length && timingSafeEqual(expected, given);
}
