import { isAPIError } from "better-auth/api";
import { headers } from "next/headers";
import { redirect } from "next/navigation";
import { auth } from "@/lib/auth";

async function signIn(form: FormData) {
  "use server";
  const body = { email: String(form.get("email")), password: String(form.get("password")) };
  const outcome = await auth.api.signInEmail({ body, headers: await headers() }).catch((error) => error);
  redirect(`/?status=${isAPIError(outcome) ? outcome.statusCode : 200}`);
}

export default function SignIn() {
  return (
    <form action={signIn}>
      <input name="email" />
      <input name="password" type="password" />
    </form>
  );
}
