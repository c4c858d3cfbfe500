import { type Reply, scriptBeside } from '../script.js';

export const pinCheckpoint = scriptBeside<
  { job_id: string; checkpoint_id: string; reader: string; for_ms: number },
  Reply<'done' | 'gone'>
>(import.meta.url);
