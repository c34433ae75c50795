import type { BetterAuthPlugin } from "better-auth";

export type AuthContext = Parameters<NonNullable<BetterAuthPlugin["init"]>>[0];
export type InternalAdapter = AuthContext["internalAdapter"];
export type FoundSession = NonNullable<Awaited<ReturnType<InternalAdapter["findSession"]>>>;
