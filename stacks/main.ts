import { environments } from "./environments.ts";
import { synthesize } from "./index.ts";

synthesize(environments);
