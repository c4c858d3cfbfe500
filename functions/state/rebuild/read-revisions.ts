import { scriptBeside } from '../script.js';

export const readRevisions = scriptBeside<
  { job_ids: string[] },
  { known: { revision: number; unfinished: boolean; running: boolean }[] }
>(import.meta.url);
