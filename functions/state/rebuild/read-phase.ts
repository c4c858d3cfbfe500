import { scriptBeside } from '../script.js';

/**
 * How far Redis is from being believed again.
 * - `lost`: it is new, was wiped or restarted, or is another server.
 * - `loading`: unfinished jobs are coming back from the store.
 * - `reporting`: workers say what they run. Jobs can be read.
 * - `history`: work goes on while ended jobs come back. Nothing is deleted yet.
 */
export type Phase = 'lost' | 'loading' | 'reporting' | 'history' | 'ready';

export const readPhase = scriptBeside<object, { phase: Phase }>(import.meta.url);
