import { type Reply, scriptBeside } from '../script.js';

export const trimLogTail = scriptBeside<
  { job_id: string; first: number; end: number; bytes: number; tally: string | undefined },
  Reply<'done'>
>(import.meta.url);
