import type { AttemptId, Slot } from '../../../shared/contracts/attempt-report.js';
import { type Reply, scriptBeside } from '../script.js';

export const assignJob = scriptBeside<
  AttemptId & {
    queue: string;
    worker_id: string;
    incarnation: string;
    slot: Slot;
    ram_gb: number;
    guest?: string | null;
  },
  Reply<'done' | 'needs_changed' | 'job_unavailable' | 'worker_unavailable'>
>(import.meta.url);
