import { createRootRoute, Scripts } from "@tanstack/react-router";

export const Route = createRootRoute({
  component: () => (
    <html lang="en">
      <body>
        <p>{`Served from ${import.meta.env.VITE_BASE_URL}`}</p>
        <Scripts />
      </body>
    </html>
  ),
});
