/** The engine takes and gives a container's files as a tar, and needs no process in it for that. Small files only. */
import type Docker from "dockerode";
import { entries } from "tar/core";
import { END_OF_TAR, tarMember } from "../../../agent/backups/tar.ts";

/** Only root can read it. */
export async function putFile(container: Docker.Container, folder: string, name: string, content: Buffer) {
  await container.putArchive(Buffer.concat([tarMember({ path: name }, content), END_OF_TAR]), {
    path: folder,
  });
}

/** The content of each file at or under a path. */
export async function getFiles(container: Docker.Container, path: string): Promise<Buffer[]> {
  const files: Buffer[] = [];
  for await (const entry of entries((await container.getArchive({ path })) as AsyncIterable<Buffer>))
    if (entry.type === "File") files.push(Buffer.from(await entry.bytes()));
  return files;
}
