import { must, REPO } from "./run.ts";

/** Loads a stand-in and gives its tag. It installs in the network that the tests were started from. */
export const otherImage = (name, engine = "1") =>
  must("nsenter", [`--net=${process.env.FIRSTHOP_HOME_NETWORK}`, `${REPO}/lab/other-images`, engine, name]);
