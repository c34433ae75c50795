/** Swarm runs every variable through Go's templates, so a "{{" in a value is written like this. */
export const ESCAPED_BRACES = "{{`{{`}}";
