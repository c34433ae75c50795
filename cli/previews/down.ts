import { checkPreviewId } from "../project/project.ts";
import { startStage } from "../ship/progress.ts";
import type { Session } from "../ship/session.ts";
import { confirm } from "../terminal/confirm.ts";
import { Failure } from "../terminal/failure.ts";
import { parentStack } from "./parent.ts";
import { findPreview, removePreview } from "./remove.ts";

export async function down(session: Session, of: string, id: string) {
  const { root, tell, options } = session;
  checkPreviewId(id);
  const preview = await session.planning(parentStack(root, of).then((parent) => findPreview(parent, id)));
  const { stack } = preview;
  await session.interruption.unless(confirm(`Remove the preview ${stack.id}, with its data?`, options));

  const end = startStage(tell, "Remove everything");
  const removal = removePreview(preview);
  const stopped = new Promise<never>((_, reject) => {
    const leave = () => reject(new Failure("Interrupted. Run it again to remove the rest."));
    session.interruption.during(removal, leave).catch(() => {});
  });
  const changed = await Promise.race([removal, stopped]).catch((error) => {
    end(false);
    throw error;
  });
  end(true);
  return {
    changed,
    text: changed ? `The preview ${stack.id} is removed` : `There is no preview ${stack.id}`,
  };
}
