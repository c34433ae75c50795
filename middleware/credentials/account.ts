/** The names that one account goes by. */
export interface Account {
  readonly user?: string | undefined | null;
  readonly email?: string | undefined | null;
  readonly username?: string | undefined | null;
  readonly phoneNumber?: string | undefined | null;
}

/** A session that a browser holds in a cookie. */
export interface BrowserSession {
  readonly id: string;
  readonly createdAt: Date;
  readonly account: Account;
}
