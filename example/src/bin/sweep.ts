import { database } from "../server/database.ts";
import { sweepUploads } from "../server/uploads.ts";

console.log(`Files deleted because no upload names them: ${await sweepUploads()}`);
await database.end();
