import { type Reply, scriptBeside } from '../script.js';
import type { Repeated } from './allocate-request-id.js';

export const advanceBatch = scriptBeside<
  {
    request_id: string;
    jobs: number;
    idempotency_hash?: string | null;
    step: 'begin' | 'renew' | 'seal' | 'close';
    secrets?: string | undefined;
  },
  Reply<'done' | 'abandoned'> | Repeated
>(import.meta.url);
