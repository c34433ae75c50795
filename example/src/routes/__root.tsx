import { createRootRoute, HeadContent, Link, Scripts, useHydrated } from "@tanstack/react-router";
import type { ReactNode } from "react";
import styles from "../styles.css?url";

export const Route = createRootRoute({
  head: () => ({
    meta: [{ charSet: "utf-8" }, { name: "viewport", content: "width=device-width, initial-scale=1" }],
    links: [
      { rel: "stylesheet", href: styles },
      { rel: "icon", href: "data:," },
    ],
  }),
  // Pages show a person's notes, and once an API key.
  headers: () => ({ "cache-control": "no-store" }),
  shellComponent: Document,
  notFoundComponent: () => (
    <>
      <h1>No such page</h1>
      <Link to="/">Go to your notes</Link>
    </>
  ),
  errorComponent: () => <p role="alert">This page could not be loaded. Try again in a moment.</p>,
});

function Document({ children }: { children: ReactNode }) {
  return (
    <html lang="en">
      {/* biome-ignore lint/style/noHeadElement: that rule is for Next.js */}
      <head>
        <HeadContent />
      </head>
      <body data-hydrated={useHydrated()}>
        <main>{children}</main>
        <Scripts />
      </body>
    </html>
  );
}
