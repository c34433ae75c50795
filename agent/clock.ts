/** In seconds since 1970, as all the agent's times are. */
export const now = () => Math.floor(Date.now() / 1000);
