import { createFileRoute, Link } from "@tanstack/react-router";
import { useState } from "react";
import { ActionForm } from "../components/action-form.tsx";
import { Field } from "../components/field.tsx";
import { Problem } from "../components/problem.tsx";
import { signIn } from "../functions.ts";
import { type Outcome, postedOutcome } from "../outcome.ts";
import * as actions from "../server/actions.ts";
import { formPost } from "../server/form-posts.ts";

export const Route = createFileRoute("/sign-in")({
  server: { handlers: { POST: formPost({ signIn: actions.signIn }) } },
  loader: ({ serverContext }) => postedOutcome(serverContext),
  head: () => ({ meta: [{ title: "Sign in · Notes" }] }),
  component: SignIn,
});

function SignIn() {
  const [outcome, setOutcome] = useState<Outcome>(Route.useLoaderData());
  return (
    <>
      <h1>Sign in</h1>
      <Problem outcome={outcome} />
      <ActionForm intent="signIn" send={signIn} onOutcome={setOutcome} button="Sign in">
        <Field label="Email" name="email" type="email" autoComplete="username" />
        <Field label="Password" name="password" type="password" autoComplete="current-password" />
      </ActionForm>
      <p>
        New here? <Link to="/sign-up">Create an account</Link>
      </p>
    </>
  );
}
