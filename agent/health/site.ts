/** Whether the site answers, as the agent finds by asking the edge like a visitor. */
import type { Facts, Finding } from "./facts.ts";

export function* siteProblems({ site }: Facts): Generator<Finding> {
  if (!site || site.isInMaintenance) return;
  const { healthPath, status, homeStatus = 0 } = site;
  // Traefik answers 404 where it has lost the site's routes.
  if (status === null || status >= 500 || status === 404) {
    const text = `The site is down: ${healthPath} ${status ? `answers ${status}` : "does not answer"}.`;
    yield { text, explains: ["errors", "down:app"] };
  } else if (homeStatus >= 500) {
    const text = `The site is failing: its home page answers ${homeStatus}.`;
    yield { text, command: ["logs", "app"], explains: ["errors"] };
  }
}
