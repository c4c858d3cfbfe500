import { CheckpointDamaged, objectsOf, readBareManifest } from '../../shared/checkpoint/manifest.js';
import { straysOf } from '../../shared/contracts/job-state.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { parseRecordKey, recordPurge, recordSnapshot } from '../../shared/records/job-records.js';
import { segmentsAmong } from '../../shared/records/log-segments.js';
import { readCleanUpFacts } from '../../shared/state/upkeep/read-clean-up-facts.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted } from '../../shared/storage/objects.js';
import type { PartialUpload, Store } from '../../shared/storage/store.js';
import type { Deps } from '../deps.js';
import { isGarbage, isGarbageOfPurged, segmentsToDrop } from './garbage.js';
import { surveyHeirs } from './heirs.js';

export interface Cleaned {
  deleted: number;
  /** A reader's pin kept something, so the job needs another look. */
  pinned: boolean;
  /** So did a job that starts from one of its checkpoints, which may take days. */
  hasHeirs?: boolean;
}

async function neededObjects(
  store: Store,
  jobId: string,
  checkpointIds: string[],
): Promise<Set<string> | undefined> {
  const needed = new Set<string>();
  for (const id of new Set(checkpointIds)) {
    try {
      for (const key of objectsOf(await readBareManifest(store, jobId, id))) needed.add(key);
    } catch (error) {
      if (error instanceof CheckpointDamaged) return undefined;
      throw error;
    }
  }
  return needed;
}

async function listPartial(store: Store, prefix: string): Promise<PartialUpload[]> {
  const uploads: PartialUpload[] = [];
  for await (const upload of store.listPartial(prefix)) uploads.push(upload);
  return uploads;
}

/** Deletes what one job no longer needs. */
export async function cleanJob(deps: Deps, jobId: string): Promise<Cleaned> {
  const { store } = deps;
  // Listed before the state is read, so that the state accounts for everything listed.
  const [objects, recordObjects, partials] = await Promise.all([
    listSorted(store, layout.dataOf(jobId)),
    listSorted(store, layout.recordsOf(jobId)),
    listPartial(store, layout.dataOf(jobId)),
  ]);
  const facts = await readCleanUpFacts(deps.redis, jobId);
  if (facts.status === 'unknown') return { deleted: 0, pinned: false };
  const pinned = facts.pinned.length > 0;
  if (facts.status === 'purged' && pinned) return { deleted: 0, pinned };

  // A rebuild must never bring back a state that names what is deleted here, so this state is recorded first.
  const job = facts.status === 'done' ? facts.job : undefined;
  const revision = facts.status === 'done' ? facts.job.revision : facts.revision;
  const records = recordObjects.flatMap(({ key }) => parseRecordKey(key) ?? []);
  if (!records.some((record) => record.revision === revision)) {
    await (job ? recordSnapshot(deps, job) : recordPurge(deps, jobId, revision));
  }

  // Listed after the pins were read: an heir is recorded under a pin, so one or the other has been seen.
  const heirs = await surveyHeirs(deps, jobId);
  const hasHeirs = heirs.waiting.length > 0;
  const kept = job ? [...job.checkpoints, straysOf(job) ?? []].flat().map(({ id }) => id) : [];
  const inherited = heirs.waiting.map((heir) => heir.checkpointId);
  const needed = await neededObjects(store, jobId, [...kept, ...facts.pinned, ...inherited]);
  const unwanted = ({ key }: { key: string }): boolean =>
    job ? isGarbage(job, key, needed) : isGarbageOfPurged(key, needed);
  // While a purged job has a submission, a rebuild of Redis knows that something of it is left.
  const keepsSubmission = Boolean(job) || hasHeirs;
  const doomed = [
    ...objects.filter(unwanted),
    ...heirs.done,
    ...segmentsToDrop(segmentsAmong(objects), deps.settings.maxLogBytes),
    ...records.filter((record) => record.revision < revision && (record.revision > 0 || !keepsSubmission)),
  ];
  if (doomed.length > 0) await store.delete([...new Set(doomed.map(({ key }) => key))]);
  // A dataset that is still on its way to a job that has ended would only be refused.
  const isLate = ({ key }: PartialUpload): boolean =>
    Boolean(job && hasEnded(job.state)) && key.startsWith(layout.uploadsOf(jobId));
  for (const upload of partials) if (unwanted(upload) || isLate(upload)) await store.abortPartial(upload);
  return { deleted: doomed.length, pinned, hasHeirs };
}
