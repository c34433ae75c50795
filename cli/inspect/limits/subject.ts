import { text } from "node:stream/consumers";
import { show } from "../../../middleware/errors.ts";
import { SUBJECT_KINDS, type Subject } from "../../../middleware/monitor/protocol.ts";
import { parseAddress } from "../../../middleware/request/address.ts";
import { Failure } from "../../terminal/failure.ts";

const LONGEST = 1024;

export type SubjectOptions = Readonly<Partial<Record<Subject["kind"], string>>>;

/** Undefined if there is neither an action nor a client. */
export async function readSubject(
  options: SubjectOptions,
  action: string | undefined,
): Promise<Subject | undefined> {
  const [kind, another] = SUBJECT_KINDS.filter((each) => options[each] !== undefined);
  if (!kind && !action) return undefined;
  if (!kind) {
    throw new Failure(
      `"${action}" needs a client. Pass one of ${SUBJECT_KINDS.map((each) => `--${each}`).join(", ")}.`,
    );
  }
  if (another)
    throw new Failure(`--${kind} and --${another} name two clients. Run the command once for each.`);
  const given = options[kind] ?? "";
  const value = (given === "-" ? await text(process.stdin) : given).trim();
  if (value === "" || value.length > LONGEST) {
    throw new Failure(`--${kind} has ${value.length} characters. Give it from 1 to ${LONGEST}.`);
  }
  if (kind === "ip" && !parseAddress(value)) {
    throw new Failure(`--ip ${show(value)} is not one address. Write it like 203.0.113.7 or 2001:db8::7.`);
  }
  return { kind, value };
}
