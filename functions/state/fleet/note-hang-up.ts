import { type Reply, scriptBeside } from '../script.js';

export const noteHangUp = scriptBeside<{ worker_id: string; incarnation: string }, Reply<'done'>>(
  import.meta.url,
);
