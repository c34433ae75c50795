import { getRequest, getRequestHeaders } from "@tanstack/react-start/server";
import type { Outcome } from "../outcome.ts";
import { auth, callers } from "./auth.ts";
import { noteText } from "./note-text.ts";
import { saveUpload, uploadedFile } from "./uploads.ts";
import { writeNote } from "./write-note.ts";

export type Action = (form: FormData) => Promise<Outcome>;

const field = (form: FormData, name: string) => String(form.get(name) ?? "");
const credentials = (form: FormData) => ({ email: field(form, "email"), password: field(form, "password") });

export const signUp: Action = async (form) => {
  await auth.api.signUpEmail({
    body: { name: field(form, "name"), ...credentials(form) },
    headers: getRequestHeaders(),
  });
  return { goTo: "/" };
};

export const signIn: Action = async (form) => {
  await auth.api.signInEmail({ body: credentials(form), headers: getRequestHeaders() });
  return { goTo: "/" };
};

export const signOut: Action = async () => {
  await auth.api.signOut({ headers: getRequestHeaders() });
  return { goTo: "/sign-in" };
};

export const addNote: Action = async (form) => {
  const { user } = await callers.of(getRequest());
  if (!user) return { goTo: "/sign-in" };
  const text = noteText.safeParse(form.get("text"));
  if (!text.success) return { problem: text.error.issues[0]?.message };
  await writeNote(user.id, text.data);
  return { goTo: "/" };
};

export const upload: Action = async (form) => {
  const { user } = await callers.of(getRequest());
  if (!user) return { goTo: "/sign-in" };
  const file = uploadedFile.safeParse(form.get("file"));
  if (!file.success) return { problem: file.error.issues[0]?.message };
  await saveUpload(user.id, file.data);
  return { goTo: "/" };
};

export const createApiKey: Action = async () => {
  const { key } = await auth.api.createApiKey({ body: {}, headers: getRequestHeaders() });
  return { apiKey: key };
};
