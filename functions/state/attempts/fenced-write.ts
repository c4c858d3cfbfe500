import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Reply } from '../script.js';
import { decodeSnapshot, type RawSnapshot } from '../snapshot.js';

/** `fenced`: the attempt is superseded. `unknown`: Redis does not know it yet, so it goes on and asks again. */
export type FencedWrite<Fields> = Reply<'done', Fields> | Reply<'fenced' | 'unknown'>;

export type RawWrite = FencedWrite<{ snapshot: RawSnapshot }>;

/** The job as the write left it, for the worker to put in the store. */
export type WrittenJob = FencedWrite<{ job: JobSnapshot }>;

export function decodeWrite(reply: RawWrite): WrittenJob {
  return reply.status === 'done' ? { status: 'done', job: decodeSnapshot(reply.snapshot) } : reply;
}
