import { type Reply, scriptBeside } from '../script.js';

export const noteRevoked = scriptBeside<{ token_ids: string[] }, Reply<'done'>>(import.meta.url);
