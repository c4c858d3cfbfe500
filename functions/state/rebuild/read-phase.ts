import { scriptBeside } from '../script.js';

/**
 * How far a rebuild has come. At `ready` it is over.
 * - `lost`: it is new, was wiped or restarted, or is another server.
 * - `loading`: unfinished jobs are coming back from the store.
 * - `reporting`: workers say what they run. Jobs can be read.
 * - `history`: work goes on while ended jobs come back. Nothing is deleted yet.
 */
export type Phase = 'lost' | 'loading' | 'reporting' | 'history' | 'ready';

export const readPhase = scriptBeside<object, { phase: Phase }>(import.meta.url);
