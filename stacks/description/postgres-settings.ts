import { DEFAULT_IMAGES } from "./images.ts";
import { serviceImage, whole } from "./values.ts";

export class PostgresSettings {
  /** Major 18 or later. firsthop starts it itself, so its init scripts do not run. @default "postgres:18.6-alpine" */
  image = serviceImage(DEFAULT_IMAGES.postgres, (major) => major >= 18, "18 and later");
  /** A quarter of it is `shared_buffers`, and parallel queries may share half. @default 512 */
  memoryMb = whole(128, 1_048_576).default(512);
  /** Leave room for two releases at once. @default 100 */
  maxConnections = whole(10, 10_000).default(100);
}
