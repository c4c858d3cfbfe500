import { type Reply, scriptBeside } from '../script.js';

export const claimExchange = scriptBeside<{ worker_id: string; digest: string }, Reply<'done' | 'spent'>>(
  import.meta.url,
);
