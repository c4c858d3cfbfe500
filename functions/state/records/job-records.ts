import { type JobSnapshot, STATE_RECORD_FORMAT, StateRecord } from '../../../shared/contracts/job-state.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { SUBMISSION_FORMAT, Submission } from '../../../shared/contracts/submission.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { layout, type RecordKind } from '../../../shared/storage/layout.js';
import { putJson, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, type Store, StoreFull } from '../../../shared/storage/store.js';
import { markRecorded } from '../jobs/mark-recorded.js';
import { readUnrecorded } from '../jobs/read-unrecorded.js';
import { decodeSnapshot } from '../snapshot.js';
import { findBundled } from './bundles.js';

/** The two places in which a job lives. */
export interface Backends {
  redis: Redis;
  store: Store;
}

export interface RecordName {
  key: string;
  jobId: string;
  /** 0 for the submission. */
  revision: number;
  kind: RecordKind;
}

const RECORD_KEY = /^records\/([a-z][0-9a-z]{13})\/(?:submission|(\d+)\.(open|ended|purged))\.json$/;

export function parseRecordKey(key: string): RecordName | undefined {
  const [, jobId, revision = 0, kind = 'open'] = RECORD_KEY.exec(key) ?? [];
  return jobId ? { key, jobId, revision: Number(revision), kind: kind as RecordKind } : undefined;
}

export async function readSubmission(store: Store, jobId: string, signal?: AbortSignal): Promise<Submission> {
  const key = layout.submission(jobId);
  const readOwn = async (): Promise<Submission> =>
    decodeStoredJson(Submission, SUBMISSION_FORMAT, key, await readObject(store, key, signal));
  return readOwn().catch(async (error) => {
    if (!(error instanceof ObjectMissing)) throw error;
    // If no bundle has it either, it may have left its bundle between the two looks.
    return (await findBundled(store, jobId)) ?? readOwn();
  });
}

export async function readStateRecord(store: Store, key: string): Promise<StateRecord> {
  return decodeStoredJson(StateRecord, STATE_RECORD_FORMAT, key, await readObject(store, key));
}

async function putRecord(
  backends: Backends,
  jobId: string,
  revision: number,
  job?: JobSnapshot,
): Promise<void> {
  const kind = job ? (hasEnded(job.state) ? 'ended' : 'open') : 'purged';
  const record: StateRecord = { format: STATE_RECORD_FORMAT, job };
  await putJson(backends.store, layout.stateRecord(jobId, revision, kind), record);
  const last = job?.attempts.at(-1);
  // If this is lost, the sweep only writes the same record again.
  await markRecorded(backends.redis, {
    job_id: jobId,
    revision,
    outcome_of: last?.reported ? last.fence : undefined,
  }).catch(() => {});
}

/** Stores a state that Redis has accepted. Only such records are believed when Redis is rebuilt. */
export function recordSnapshot(backends: Backends, job: JobSnapshot): Promise<void> {
  return putRecord(backends, job.job_id, job.revision, job);
}

export function recordPurge(backends: Backends, jobId: string, revision: number): Promise<void> {
  return putRecord(backends, jobId, revision);
}

/** Makes sure that the store knows the job's last change. */
export async function recordJob(backends: Backends, jobId: string): Promise<void> {
  const unrecorded = await readUnrecorded(backends.redis, { job_id: jobId });
  if (unrecorded.status === 'done') await recordSnapshot(backends, decodeSnapshot(unrecorded.snapshot));
  if (unrecorded.status === 'purged') await recordPurge(backends, jobId, unrecorded.revision);
}

/**
 * Awaits the record of a purge, and gives false if the store had no room for it. A purge is how room is made, so it
 * goes ahead all the same, and the sweep writes the record when it fits.
 */
export function ifThereIsRoom(recording: Promise<void>): Promise<boolean> {
  return recording.then(
    () => true,
    (error) => (error instanceof StoreFull ? false : Promise.reject(error)),
  );
}
