import { type Reply, scriptBeside } from '../script.js';

export const markRecorded = scriptBeside<{ job_id: string; revision: number }, Reply<'done'>>(
  import.meta.url,
);
