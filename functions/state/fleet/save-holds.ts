import { type Reply, scriptBeside } from '../script.js';

export const saveHolds = scriptBeside<{ holds: { worker_id: string; job_id: string }[] }, Reply<'done'>>(
  import.meta.url,
);
