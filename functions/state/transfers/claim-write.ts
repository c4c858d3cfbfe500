import { type Reply, scriptBeside } from '../script.js';

export const claimWrite = scriptBeside<
  {
    job_id: string;
    rank: number;
    object: string;
    content: string;
    writer: string;
    for_ms: number;
    replaces?: string;
  },
  Reply<'done' | 'busy'> | Reply<'taken', { content: string }> | Reply<'failed', { failure: string }>
>(import.meta.url);
