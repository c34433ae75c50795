import { createFileRoute } from "@tanstack/react-router";
import { useState } from "react";
import { ActionForm } from "../components/action-form.tsx";
import { Field } from "../components/field.tsx";
import { Problem } from "../components/problem.tsx";
import { Reading } from "../components/reading.tsx";
import { addNote, createApiKey, loadNotes, signOut, upload } from "../functions.ts";
import { postedOutcome } from "../outcome.ts";
import * as actions from "../server/actions.ts";
import { formPost } from "../server/form-posts.ts";

export const Route = createFileRoute("/")({
  server: {
    handlers: {
      POST: formPost({
        addNote: actions.addNote,
        upload: actions.upload,
        createApiKey: actions.createApiKey,
        signOut: actions.signOut,
      }),
    },
  },
  loader: async ({ serverContext }) => ({ ...(await loadNotes()), posted: postedOutcome(serverContext) }),
  // The next person to sign in on this tab must not glimpse these notes.
  gcTime: 0,
  head: () => ({ meta: [{ title: "Notes" }] }),
  component: Notes,
});

function Notes() {
  const { email, notes, uploads, posted } = Route.useLoaderData();
  const [outcome, setOutcome] = useState(posted);
  return (
    <>
      <header>
        <div>
          <h1>Notes</h1>
          <p>Signed in as {email}</p>
        </div>
        <ActionForm intent="signOut" send={signOut} onOutcome={setOutcome} button="Sign out" />
      </header>
      <Problem outcome={outcome} />
      <ActionForm intent="addNote" send={addNote} onOutcome={setOutcome} button="Add note">
        <Field label="New note" name="text" autoComplete="off" />
      </ActionForm>
      <ul aria-label="Your notes">
        {notes.map(({ id, text, words }) => (
          <li key={id}>
            <span>{text}</span>
            <small>{words === null ? "not counted yet" : `${words} ${words === 1 ? "word" : "words"}`}</small>
          </li>
        ))}
      </ul>
      <Reading />
      <h2>Files</h2>
      <ActionForm
        intent="upload"
        send={upload}
        onOutcome={setOutcome}
        button="Upload"
        encType="multipart/form-data"
      >
        <Field label="A file of up to 1 MB" name="file" type="file" />
      </ActionForm>
      <ul aria-label="Your files">
        {uploads.map(({ id, name }) => (
          <li key={id}>
            <a href={`/uploads/${id}`}>{name}</a>
          </li>
        ))}
      </ul>
      <h2>API</h2>
      <p>
        Send a key in the <code>X-Api-Key</code> header to read and write <code>/api/notes</code>.
      </p>
      <ActionForm intent="createApiKey" send={createApiKey} onOutcome={setOutcome} button="Create API key" />
      {outcome.apiKey && (
        <p role="status">
          Copy it now; it is not shown again: <code id="api-key">{outcome.apiKey}</code>
        </p>
      )}
    </>
  );
}
