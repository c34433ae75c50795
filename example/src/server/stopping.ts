import { setMaxListeners } from "node:events";

/** Aborted when the server is asked to stop, so that endless responses can end. */
export const stopping = new AbortController();

// Every open event stream listens.
setMaxListeners(0, stopping.signal);
