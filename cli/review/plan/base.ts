import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Stack, synthesizeForReview } from "../../project/project.ts";
import { run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";

/** The stack at another revision, if that had the environment. The repository, its index and its files are left alone. */
export async function stackAt(root: string, ref: string, id: string): Promise<Stack | undefined> {
  const scratch = mkdtempSync(join(tmpdir(), "firsthop-base-"));
  const git = async (cwd: string, fault: string, ...args: string[]) => {
    const { code, stdout, stderr } = await run("git", args, {
      cwd,
      env: { ...process.env, GIT_INDEX_FILE: join(scratch, "index") },
    });
    if (code !== 0) throw new Failure(`${fault}\n${stderr}`.trimEnd());
    return stdout.replace(/\n$/, "");
  };
  try {
    const notGit = `--base needs a git repository, and ${root} is not in one.`;
    const top = await git(root, notGit, "rev-parse", "--show-toplevel");
    const prefix = await git(root, notGit, "rev-parse", "--show-prefix");
    const unknown = `--base ${JSON.stringify(ref)} is not a commit here. Correct it, or fetch it: a shallow clone lacks other revisions.`;
    const verify = ["rev-parse", "--verify", "--quiet", "--end-of-options"];
    const commit = await git(top, unknown, ...verify, `${ref}^{commit}`);
    const tree = join(scratch, "tree");
    mkdirSync(tree);
    await git(top, unknown, "read-tree", commit);
    await git(top, unknown, "checkout-index", "--all", `--prefix=${tree}/`);
    if (!existsSync(join(tree, prefix, "cdktf.json"))) return undefined;

    for (let folder = join(prefix, "."); ; folder = dirname(folder)) {
      const [installed, link] = [join(top, folder, "node_modules"), join(tree, folder, "node_modules")];
      if (existsSync(installed) && !existsSync(link)) symlinkSync(installed, link);
      if (folder === ".") break;
    }
    const project = await synthesizeForReview(join(tree, prefix)).catch((error) => {
      throw error instanceof Failure ? new Failure(`At ${ref}, ${error.message}`) : error;
    });
    return project.stacks.find((stack) => stack.id === id && stack.environment);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
