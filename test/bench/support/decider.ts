import { readConfig } from "../../../middleware/config.ts";
import { addChecks, windowMeters } from "../../../middleware/store/meter.ts";
import { openStores } from "../../../middleware/store/open.ts";

/** The store that `createLimiter(options)` opens, without the reading of a request: an address in, a verdict out. */
export async function openDecider(options, rule) {
  const stores = openStores(options, readConfig(options, options.onEvent), options.onEvent);
  const meters = windowMeters("writeIp", "wi", rule);
  await stores.ready;
  return { decide: (address) => stores.rules.decide(addChecks([], meters, address)), close: stores.close };
}
