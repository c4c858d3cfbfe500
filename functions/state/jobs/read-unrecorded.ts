import { type Reply, scriptBeside } from '../script.js';
import type { RawSnapshot } from '../snapshot.js';

export const readUnrecorded = scriptBeside<
  { job_id: string },
  Reply<'done', { snapshot: RawSnapshot }> | Reply<'purged', { revision: number }> | Reply<'recorded'>
>(import.meta.url);
