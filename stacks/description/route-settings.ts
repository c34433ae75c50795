/** What the edge does with a request before the app is asked. */
import { z } from "zod";
import { domain, matching, secretName } from "./values.ts";

export class BasicAuthSettings {
  /** The name that visitors type. */
  user = matching(
    /^[\w.@+-]{1,64}$/,
    'is not a user name. Use up to 64 letters, digits and the signs . _ @ + -, as in "team".',
  );
  /** The name of the secret that holds the password. */
  passwordSecret = secretName;
}

export const redirects = z.record(domain, domain).default({});
