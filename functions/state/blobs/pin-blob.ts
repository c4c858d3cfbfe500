import { type Reply, scriptBeside } from '../script.js';

export const pinBlob = scriptBeside<{ sha256: string; pin: string }, Reply<'done' | 'being_deleted'>>(
  import.meta.url,
);
