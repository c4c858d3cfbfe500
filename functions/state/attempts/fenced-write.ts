import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { decodeSnapshot, type RawSnapshot } from '../snapshot.js';

export type RawWrite = Fenced<{ snapshot: RawSnapshot }>;

/** The job as the write left it, to be put in the store. */
export type WrittenJob = Fenced<{ job: JobSnapshot }>;

export function decodeWrite(reply: RawWrite): WrittenJob {
  return reply.status === 'done' ? { status: 'done', job: decodeSnapshot(reply.snapshot) } : reply;
}
