import { type Reply, scriptBeside } from '../script.js';

export const forgetBundle = scriptBeside<{ key: string }, Reply<'done'>>(import.meta.url);
