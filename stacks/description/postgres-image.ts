/** What the tag of a Postgres image says. Its makers put the major first, or after `pg`, or nowhere. */
import { OLDEST_MAJOR } from "../../postgres/config.ts";
import { DEFAULT_IMAGES, imageVersion, isFloating, parseImage } from "./images.ts";

/** `0.8.1-pg18`, then `18-3.6`. Any other number in front is the image's own version, or a date. */
const MAJOR_MARKS = [/(?<=^|[-_.])pg-?(\d\d)(?=$|[-_.])/i, /^v?([12]\d)(?=$|[-_.]|beta|rc)/];
const BASE_SYSTEM = /(alpine|debian|ubi|ubuntu)-?[\d.]*/g;

function readTag(image: string): { major?: number; rest: string } {
  const tag = parseImage(image)?.tag ?? "";
  const mark = MAJOR_MARKS.find((each) => each.test(tag));
  return mark ? { major: Number(mark.exec(tag)?.[1]), rest: tag.replace(mark, "") } : { rest: tag };
}

export const statedMajor = (image: string) => readTag(image).major;

/** The number that names the data's folder, for a tag such as `18.6-alpine`. For any other, the server is asked. */
export function folderInTag(image: string): number | undefined {
  const [first = 0, second] = imageVersion(image);
  return first >= 18 && second !== undefined ? first : undefined;
}

/** The cause, then the fix. */
export function postgresImageFault(image: string): string | undefined {
  const reference = parseImage(image);
  if (!reference) return `is not an image name. Write it like "${DEFAULT_IMAGES.postgres}".`;
  const { major, rest } = readTag(image);
  if (major !== undefined && major < OLDEST_MAJOR)
    return `is major version ${major}, and firsthop supports ${OLDEST_MAJOR} and later. Use "${DEFAULT_IMAGES.postgres}".`;
  if (isFloating({ ...reference, tag: rest.replace(BASE_SYSTEM, "") }))
    return `has a floating tag. Pin a full version, as in "${DEFAULT_IMAGES.postgres}" or "pgvector/pgvector:0.8.1-pg18", or a digest.`;
  return undefined;
}
