import { createFileRoute, Link } from "@tanstack/react-router";
import { useState } from "react";
import { ActionForm } from "../components/action-form.tsx";
import { Field } from "../components/field.tsx";
import { Problem } from "../components/problem.tsx";
import { signUp } from "../functions.ts";
import { type Outcome, postedOutcome } from "../outcome.ts";
import * as actions from "../server/actions.ts";
import { formPost } from "../server/form-posts.ts";

export const Route = createFileRoute("/sign-up")({
  server: { handlers: { POST: formPost({ signUp: actions.signUp }) } },
  loader: ({ serverContext }) => postedOutcome(serverContext),
  head: () => ({ meta: [{ title: "Sign up · Notes" }] }),
  component: SignUp,
});

function SignUp() {
  const [outcome, setOutcome] = useState<Outcome>(Route.useLoaderData());
  return (
    <>
      <h1>Sign up</h1>
      <Problem outcome={outcome} />
      <ActionForm intent="signUp" send={signUp} onOutcome={setOutcome} button="Sign up">
        <Field label="Name" name="name" autoComplete="name" />
        <Field label="Email" name="email" type="email" autoComplete="username" />
        <Field
          label="Password"
          name="password"
          type="password"
          autoComplete="new-password"
          minLength={8}
          placeholder="8 characters or more"
        />
      </ActionForm>
      <p>
        Been here before? <Link to="/sign-in">Use your account</Link>
      </p>
    </>
  );
}
