import { scriptBeside } from '../script.js';

export const findUnknownJob = scriptBeside<{ job_ids: string[]; owner?: string | null }, { job_id?: string }>(
  import.meta.url,
);
