import { type Reply, scriptBeside } from '../script.js';

export const noteBundles = scriptBeside<{ keys: string[] }, Reply<'done'>>(import.meta.url);
