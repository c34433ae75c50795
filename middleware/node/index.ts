export { nodeLimiter } from "./middleware.ts";
export { limitUpgrades } from "./upgrades.ts";
