import type { Limiter } from "../limiter.ts";
import { accountOf } from "./accounts.ts";
import type { InternalAdapter } from "./types.ts";

/** Every change or reset of a password, by any endpoint or plugin, ends in one of these two. */
export function forgetDevicesOnChange(inner: InternalAdapter, limiter: Limiter): InternalAdapter {
  async function forget(userId: string): Promise<void> {
    const user = await inner.findUserById(userId);
    if (user) await limiter.forgetDevices(accountOf(user));
  }

  return {
    ...inner,
    async updatePassword(userId, password) {
      await inner.updatePassword(userId, password);
      await forget(userId);
    },
    async updateAccount(id, changes) {
      const account = await inner.updateAccount(id, changes);
      if (account && changes.password) await forget(account.userId);
      return account;
    },
  };
}
