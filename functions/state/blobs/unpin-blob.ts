import { type Reply, scriptBeside } from '../script.js';

/** A user who `stored` a blob, or `found` it there, is expected to go on until a job is `submitted` with it. */
export type BlobUse = 'stored' | 'found' | 'submitted';

export const unpinBlob = scriptBeside<
  { sha256: string; pin: string; user: string | null; use?: BlobUse },
  Reply<'done'>
>(import.meta.url);
