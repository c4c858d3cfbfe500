import { type Reply, scriptBeside } from '../script.js';

export const setGroupLease = scriptBeside<
  { name: string; owner: string | null; leave: boolean; discard_results?: boolean },
  Reply<'done', { lease_ms: number; discard_results: boolean }>
>(import.meta.url);
