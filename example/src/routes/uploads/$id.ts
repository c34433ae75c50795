import { createFileRoute } from "@tanstack/react-router";
import { callers } from "../../server/auth.ts";
import { readUpload } from "../../server/uploads.ts";

/** The header's own syntax takes these four too. */
const encoded = (name: string) =>
  encodeURIComponent(name).replace(/['()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);

export const Route = createFileRoute("/uploads/$id")({
  server: {
    handlers: {
      GET: async ({ request, params }) => {
        const { user } = await callers.of(request);
        if (!user) return new Response(null, { status: 303, headers: { location: "/sign-in" } });
        const upload = await readUpload(user.id, params.id);
        if (!upload) return new Response("You have no such upload.", { status: 404 });
        // Always a download. Shown as a page, it could run scripts as this site.
        return new Response(upload.content, {
          headers: {
            "content-type": "application/octet-stream",
            "content-disposition": `attachment; filename*=UTF-8''${encoded(upload.name)}`,
            "x-content-type-options": "nosniff",
            "cache-control": "no-store",
          },
        });
      },
    },
  },
});
