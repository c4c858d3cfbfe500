import { type Reply, scriptBeside } from '../script.js';

/** The request that first used an idempotency key. */
export type Repeated = Reply<'repeated', { request_id: string; jobs: number }>;

export const allocateRequestId = scriptBeside<
  {
    request_id: string;
    jobs: number;
    max_queued: number;
    idempotency_hash: string | null;
    body_hash: string;
  },
  | Reply<'allocated', { request_id: string; order: string }>
  | Repeated
  | Reply<'queue_full', { queued: number }>
>(import.meta.url);
