// For a CommonJS app. Node can require this module, but TypeScript before 5.8 refuses to.
// @ts-ignore
export * from "../dist/middleware/node/index.js";
