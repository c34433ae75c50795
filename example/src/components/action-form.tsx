import { useRouter } from "@tanstack/react-router";
import { type ReactNode, type SubmitEvent, useState } from "react";
import { type Outcome, waitMessage } from "../outcome.ts";

interface Props {
  /** Names the action when the browser posts the form itself, before scripts have loaded. */
  intent: string;
  send: (call: { data: FormData }) => Promise<Outcome>;
  onOutcome: (outcome: Outcome) => void;
  button: string;
  encType?: "multipart/form-data";
  children?: ReactNode;
}

export function ActionForm({ intent, send, onOutcome, button, encType, children }: Props) {
  const router = useRouter();
  const [busy, setBusy] = useState(false);

  async function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    setBusy(true);
    onOutcome({});
    const outcome = await send({ data: new FormData(form) }).catch(explain);
    onOutcome(outcome);
    if (outcome.goTo) {
      form.reset();
      await router.navigate({ to: outcome.goTo });
    }
    setBusy(false);
  }

  return (
    <form method="post" encType={encType} onSubmit={submit}>
      <input type="hidden" name="intent" value={intent} />
      {children}
      <button type="submit" disabled={busy}>
        {button}
      </button>
    </form>
  );
}

/** A refused server function rejects with the limiter's Response. */
function explain(error: unknown): Outcome {
  if (error instanceof Response && error.status === 429) {
    return { problem: waitMessage(Number(error.headers.get("retry-after"))) };
  }
  return { problem: "That did not go through. Try again in a moment." };
}
