import { z } from 'zod';
import { MIB } from '../runtime/units.js';

export const RESULT_FORMAT = 1;
/** Its readers hold it in memory whole. */
export const MOST_STORED_RESULT_BYTES = MIB;

/** A job's result that is too large to keep in Redis. */
export const StoredResult = z.object({ format: z.literal(RESULT_FORMAT), result: z.unknown() });
export type StoredResult = z.infer<typeof StoredResult>;
