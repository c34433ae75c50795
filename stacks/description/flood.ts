/** Three tabs of a heavy page, opened at once. */
const HEAVY_PAGES = 750;
const DEFAULT_PER_SECOND = 100;

/** Traefik refills a burst in two idle seconds. So a rate that was lowered on purpose gets no more than twice itself. */
export function largestBurst(perSecond: number): number {
  return Math.max(2 * perSecond, perSecond < DEFAULT_PER_SECOND ? 0 : HEAVY_PAGES);
}
