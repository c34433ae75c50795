/** Next.js salts each Server Action's ID with this key, and makes a new one for every build that is not given it. */
export const ACTIONS_KEY = "NEXT_SERVER_ACTIONS_ENCRYPTION_KEY";

/**
 * The build argument that changes with the key. Docker's build cache ignores secrets, so without it one environment
 * could get the image that was built with another's key.
 */
export const ACTIONS_KEY_VERSION = "FIRSTHOP_ACTIONS_KEY_VERSION";

/** Base64 of 16, 24 or 32 bytes, as AES takes. Next.js builds with any other, and fails when an action needs it. */
export const ACTIONS_KEY_FORM = "([A-Za-z0-9+/]{22}(==)?|[A-Za-z0-9+/]{32}|[A-Za-z0-9+/]{43}=?)";
