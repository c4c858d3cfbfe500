import { initialSnapshot, type JobSnapshot } from '../../shared/contracts/job-state.js';
import { BadFormat } from '../../shared/contracts/stored-format.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted } from '../../shared/storage/objects.js';
import type { Store } from '../../shared/storage/store.js';
import type { Deps } from '../deps.js';
import { listSegments } from '../state/logs/segments.js';
import { readRevisions } from '../state/rebuild/read-revisions.js';
import type { RestoredJob } from '../state/rebuild/restore-jobs.js';
import { type Bundle, listBundles } from '../state/records/bundles.js';
import {
  parseRecordKey,
  type RecordName,
  readStateRecord,
  readSubmission,
} from '../state/records/job-records.js';
import { concernsOneRecord } from './unreadable-record.js';

/** A job's newest record. If Redis is not `behind` it, only the job's log needs a look. */
export type Difference = RecordName & { behind: boolean; hasLeftovers: boolean };

interface Survey {
  /** Unfinished jobs, and those of which Redis believes something outdated. */
  urgent: Difference[];
  /** Ended and purged jobs that Redis lacks. */
  history: Difference[];
  /** Some worker may be running a job. */
  anyUnfinished: boolean;
}

/** Compares Redis with the records that have these keys. */
export async function compareRecords(
  { redis }: Deps,
  keys: Iterable<string> | AsyncIterable<string>,
): Promise<Survey> {
  const newest = new Map<string, RecordName>();
  const recordCounts = new Map<string, number>();
  for await (const key of keys) {
    const record = parseRecordKey(key);
    if (!record) continue;
    recordCounts.set(record.jobId, (recordCounts.get(record.jobId) ?? 0) + 1);
    if (record.revision > (newest.get(record.jobId)?.revision ?? -1)) newest.set(record.jobId, record);
  }

  const survey: Survey = { urgent: [], history: [], anyUnfinished: false };
  const records = [...newest.values()];
  for (let start = 0; start < records.length; start += 500) {
    const page = records.slice(start, start + 500);
    const { known } = await readRevisions(redis, { job_ids: page.map((record) => record.jobId) });
    page.forEach((record, index) => {
      const { revision = -1, unfinished, running } = known[index] ?? {};
      const behind = revision < record.revision;
      survey.anyUnfinished ||= behind ? record.kind === 'open' : Boolean(unfinished);
      if (!behind && !running) return;
      // A clean-up leaves the submission and one record, or of a purged job only the record.
      const hasLeftovers = (recordCounts.get(record.jobId) ?? 0) > (record.kind === 'purged' ? 1 : 2);
      (record.kind === 'open' || revision >= 0 ? survey.urgent : survey.history).push({
        ...record,
        behind,
        hasLeftovers,
      });
    });
  }
  // Jobs that have changed since their submission include those that are running.
  survey.urgent.sort((a, b) => b.revision - a.revision);
  return survey;
}

/** The key of every record. A submission that is in a bundle counts as if it had its own object. */
async function* recordKeys(store: Store, bundles: Bundle[]): AsyncGenerator<string> {
  const bundled = new Set(bundles.flatMap(({ jobIds }) => jobIds.map(layout.submission)));
  yield* bundled;
  for await (const { key } of store.list(layout.records)) if (!bundled.has(key)) yield key;
}

/** Compares the whole store with Redis, from listings alone. */
export async function surveyRecords(
  deps: Deps,
): Promise<Survey & { batchKeys: Set<string>; acceptedBundles: string[] }> {
  const { store } = deps;
  // Batches first: all the submissions of a batch that is listed here were there before it.
  const batchKeys = new Set((await listSorted(store, layout.batches)).map(({ key }) => key));
  const bundles = (await listBundles(store)).filter(({ batchId }) => batchKeys.has(layout.batch(batchId)));
  const survey = await compareRecords(deps, recordKeys(store, bundles));
  return { ...survey, batchKeys, acceptedBundles: bundles.map(({ key }) => key) };
}

async function readSnapshot(
  { store }: Deps,
  record: RecordName,
  batchKeys: Set<string>,
): Promise<JobSnapshot | undefined> {
  if (record.revision > 0) {
    const { job } = await readStateRecord(store, record.key);
    if (!job) throw new BadFormat(`${record.key} is damaged: it holds no job`);
    return job;
  }
  const submission = await readSubmission(store, record.jobId);
  const accepted = submission.request.jobs === 1 || batchKeys.has(layout.batch(submission.request.id));
  return accepted ? initialSnapshot(submission) : undefined;
}

/** What Redis should learn of one job. A record that cannot be read is reported and left as it is. */
export async function fetchDifference(
  deps: Deps,
  record: Difference,
  batchKeys = new Set<string>(),
): Promise<RestoredJob | undefined> {
  const job_id = record.jobId;
  const common = { job_id, has_leftovers: record.hasLeftovers };
  if (record.kind === 'purged') return { ...common, purged_revision: record.revision };
  try {
    const snapshot = record.behind ? await readSnapshot(deps, record, batchKeys) : undefined;
    if (snapshot && snapshot.job_id !== job_id)
      throw new BadFormat(`${record.key} is damaged: it is about another job`);
    if (snapshot && record.kind === 'ended' && !snapshot.hold && snapshot.log_lines === snapshot.log_stored) {
      return { ...common, snapshot, log_stored: snapshot.log_stored };
    }
    const segments = await listSegments(deps.store, job_id);
    return {
      ...common,
      snapshot,
      log_stored: segments.reduce((end, segment) => Math.max(end, segment.end), 0),
    };
  } catch (error) {
    if (!(await concernsOneRecord(deps, error))) throw error;
    deps.log.error({ job_id, cause: messageOf(error) }, 'a job could not be brought back from the store');
    return undefined;
  }
}
