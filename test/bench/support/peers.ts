/** The peers, each as `(client, name, { limit, seconds }) => (key) => whether it is admitted`. */
import { RedisStore } from "rate-limit-redis";
import { RateLimiterMemory, RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";

export const PEERS = {
  async "rate-limiter-flexible"(storeClient, name, { limit, seconds }) {
    const rule = { points: limit, duration: seconds };
    const limiter = new RateLimiterRedis({
      ...rule,
      storeClient,
      keyPrefix: name,
      inMemoryBlockOnConsumed: limit,
      insuranceLimiter: new RateLimiterMemory(rule),
    });
    const refused = (reason) => (reason instanceof RateLimiterRes ? false : Promise.reject(reason));
    return (key) => limiter.consume(key).then(Boolean, refused);
  },

  /** Its store alone, which spares it the middleware's own work. */
  async "express-rate-limit"(client, name, { limit, seconds }) {
    const store = new RedisStore({ prefix: `${name}:`, sendCommand: (...args) => client.call(...args) });
    await store.init({ windowMs: seconds * 1000 });
    return (key) => store.increment(key).then(({ totalHits }) => totalHits <= limit);
  },
};
