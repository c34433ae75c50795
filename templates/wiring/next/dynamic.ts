// src/app/page.tsx
export const dynamic = "force-dynamic"; // It may read the database or a secret, and the build has neither.
