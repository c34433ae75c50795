const under = (prefix: string, names: string) =>
  names
    .trim()
    .split(/\s+/)
    .map((name) => `${prefix}/${name}`);

/** Better Auth endpoints that take no guessable secret and send no mail. The general rules cover them. */
export const ORDINARY_ENDPOINTS: readonly string[] = [
  ...under(
    "",
    `
    ok error get-session sign-out update-session update-user list-sessions
    revoke-session revoke-sessions revoke-other-sessions
    callback/:id link-social list-accounts unlink-account refresh-token get-access-token account-info
    delete-anonymous-user jwks token one-time-token/generate open-api/generate-schema reference
    oauth-proxy-callback callback/:id/oauth-proxy oauth-popup/start one-tap/callback
    siwe/nonce siwe/get-nonce`,
  ),
  // A device polls for its token every few seconds, which the strict limit would stop.
  ...under("/device", "code token"),
  ...under("/api-key", "create get update delete list"),
  ...under("/multi-session", "list-device-sessions set-active revoke"),
  ...under(
    "/admin",
    `
    get-user list-users create-user update-user remove-user set-role set-user-password ban-user unban-user
    impersonate-user stop-impersonating list-user-sessions revoke-user-session revoke-user-sessions
    has-permission`,
  ),
  ...under(
    "/organization",
    `
    create update delete list leave set-active check-slug get-organization get-full-organization has-permission
    get-invitation accept-invitation reject-invitation cancel-invitation list-invitations list-user-invitations
    list-members get-active-member get-active-member-role remove-member update-member-role
    create-team update-team remove-team list-teams list-user-teams set-active-team
    list-team-members add-team-member remove-team-member
    create-role update-role delete-role list-roles get-role`,
  ),
];

/** Endpoints for which the credential list's catch-all entries are known to be enough. */
export const CAUGHT_ENDPOINTS: readonly string[] = [
  ...under("/sign-in", "social anonymous"),
  ...under("/two-factor", "enable disable get-totp-uri generate-backup-codes"),
];
