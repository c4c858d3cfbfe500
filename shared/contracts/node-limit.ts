// Apart from members.ts, so that the command line can read it without loading zod.

/** Every ticket names all of an attempt's members, and travels with each heartbeat. */
export const MOST_NODES = 64;
