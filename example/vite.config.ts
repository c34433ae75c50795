import { rmSync } from "node:fs";
import { tanstackStart } from "@tanstack/react-start/plugin/vite";
import react from "@vitejs/plugin-react";
import { defineConfig, type Plugin } from "vite";

const program = (name: string) => `${import.meta.dirname}/src/bin/${name}.ts`;

/** The bundle runs far from this repository's package.json, and Node must still read it as ES modules. */
const declareModules: Plugin = {
  name: "declare-modules",
  apply: "build",
  applyToEnvironment: (environment) => environment.name === "ssr",
  generateBundle() {
    this.emitFile({ type: "asset", fileName: "package.json", source: '{ "type": "module" }\n' });
  },
};

/** Vite cannot empty `dist` itself: the client is built first, into a folder inside it. */
const emptyBundle: Plugin = {
  name: "empty-bundle",
  apply: "build",
  applyToEnvironment: (environment) => environment.name === "client",
  renderStart: () => rmSync(`${import.meta.dirname}/dist`, { recursive: true, force: true }),
};

export default defineConfig(({ command }) => ({
  plugins: [tanstackStart(), react(), declareModules, emptyBundle],
  logLevel: command === "build" ? "warn" : "info",
  build: { reportCompressedSize: false },
  environments: {
    client: { build: { outDir: "dist/public" } },
    ssr: {
      resolve: command === "build" ? { noExternal: true } : {},
      build: {
        outDir: "dist",
        emptyOutDir: false,
        rolldownOptions: {
          input: {
            server: program("server"),
            migrate: program("migrate"),
            worker: program("worker"),
            sweep: program("sweep"),
          },
        },
      },
    },
  },
}));
