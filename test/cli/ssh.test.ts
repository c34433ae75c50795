import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { SshAgent } from "../../cli/host/engine/ssh.ts";

test("after ssh has exited, its input can still be ended and its output read", async () => {
  // With -G, ssh prints its settings and exits without connecting.
  const connection = new SshAgent(new URL("ssh://127.0.0.1:2299"), ["-F", "none", "-G"]).createConnection();
  const pushed = vi.spyOn(connection, "push");
  await vi.waitFor(() => expect(pushed).toHaveBeenCalledWith(null), 10_000);
  await once(connection.end(), "finish");
  expect(await text(connection)).toContain("port 2299\n");
});
