import { type Reply, scriptBeside } from '../script.js';

export const openHeadStart = scriptBeside<{ generation: string }, Reply<'done' | 'refused'>>(import.meta.url);
