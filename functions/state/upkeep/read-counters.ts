import { scriptBeside } from '../script.js';

export const readCounters = scriptBeside<
  object,
  { counters: Record<string, string>; buckets: number[]; oldest_checkpoint_ms: number }
>(import.meta.url);
