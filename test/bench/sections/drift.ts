export { measure } from "../drift.ts";
