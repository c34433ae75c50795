import { getMigrations } from "better-auth/db/migration";
import { auth, limiter } from "../server/auth.ts";
import { database } from "../server/database.ts";
import { createNotesTable } from "../server/notes.ts";
import { createUploadsTable } from "../server/uploads.ts";

const { runMigrations } = await getMigrations(auth.options);
await runMigrations();
await createNotesTable();
await createUploadsTable();
await Promise.all([database.end(), limiter.close()]);
console.log("The database is up to date");
