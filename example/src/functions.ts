import { redirect } from "@tanstack/react-router";
import { createServerFn } from "@tanstack/react-start";
import { getRequestHeaders } from "@tanstack/react-start/server";
import * as actions from "./server/actions.ts";
import { auth } from "./server/auth.ts";
import { perform } from "./server/form-posts.ts";
import { latestNotes } from "./server/notes.ts";
import { latestUploads } from "./server/uploads.ts";

function formData(input: FormData): FormData {
  if (!(input instanceof FormData)) throw new Error("This server function takes FormData.");
  return input;
}

export const signUp = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.signUp, data));

export const signIn = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.signIn, data));

export const signOut = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.signOut, data));

export const addNote = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.addNote, data));

export const upload = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.upload, data));

export const createApiKey = createServerFn({ method: "POST" })
  .validator(formData)
  .handler(({ data }) => perform(actions.createApiKey, data));

export const loadNotes = createServerFn().handler(async () => {
  // The limiter looks nobody up for a page load, and this call also keeps the session from expiring.
  const session = await auth.api.getSession({ headers: getRequestHeaders() });
  if (!session) throw redirect({ to: "/sign-in" });
  const { id, email } = session.user;
  const [notes, uploads] = await Promise.all([latestNotes(id), latestUploads(id)]);
  return { email, notes, uploads };
});
