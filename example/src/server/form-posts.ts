import { setResponseHeader, setResponseStatus } from "@tanstack/react-start/server";
import { isAPIError } from "better-auth/api";
import { type Outcome, waitMessage } from "../outcome.ts";
import type { Action } from "./actions.ts";

/** Runs an action, turning what Better Auth refuses into a message for the person, under the same status. */
export async function perform(action: Action, form: FormData): Promise<Outcome> {
  try {
    return await action(form);
  } catch (error) {
    if (!isAPIError(error)) throw error;
    setResponseStatus(error.statusCode);
    const wait = Number(error.body?.retryAfter);
    if (!wait) return { problem: error.message };
    setResponseHeader("retry-after", String(wait));
    return { problem: waitMessage(wait) };
  }
}

/** Handles a form sent before the page's scripts have loaded: redirects, or shows the page with the outcome. */
export function formPost(actions: Record<string, Action>) {
  const byIntent = new Map(Object.entries(actions));
  return async <Page>({
    request,
    next,
  }: {
    request: Request;
    next: (page: { context: { outcome: Outcome } }) => Page;
  }) => {
    let form: FormData;
    try {
      form = await request.formData();
    } catch {
      return new Response("The body is not a form. Submit the page's own form.", { status: 400 });
    }
    const action = byIntent.get(String(form.get("intent")));
    if (!action)
      return new Response(`The form's intent must be one of: ${[...byIntent.keys()]}.`, { status: 400 });
    const outcome = await perform(action, form);
    if (outcome.goTo) return new Response(null, { status: 303, headers: { location: outcome.goTo } });
    return next({ context: { outcome } });
  };
}
