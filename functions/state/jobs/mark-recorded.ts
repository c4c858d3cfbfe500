import { type Reply, scriptBeside } from '../script.js';

export const markRecorded = scriptBeside<
  { job_id: string; revision: number; outcome_of?: string | undefined },
  Reply<'done'>
>(import.meta.url);
