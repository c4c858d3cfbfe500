import { z } from 'zod';

export const RESULT_FORMAT = 1;

/** A job's result that is too large to keep in Redis. */
export const StoredResult = z.object({ format: z.literal(RESULT_FORMAT), result: z.unknown() });
export type StoredResult = z.infer<typeof StoredResult>;
