import { type Reply, scriptBeside } from '../script.js';

export const finishCleanUp = scriptBeside<
  { job_id: string; ticket: number; again_in_ms?: number },
  Reply<'done'>
>(import.meta.url);
