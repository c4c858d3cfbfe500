import {
  CheckpointDamaged,
  manifestKey,
  objectsOf,
  readBareManifest,
} from '../../shared/checkpoint/manifest.js';
import { type JobSnapshot, straysOf } from '../../shared/contracts/job-state.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted } from '../../shared/storage/objects.js';
import type { Store, StoredObject } from '../../shared/storage/store.js';
import type { Deps } from '../deps.js';
import { segmentsAmong } from '../state/logs/segments.js';
import { ifThereIsRoom, parseRecordKey, recordPurge, recordSnapshot } from '../state/records/job-records.js';
import { readCleanUpFacts } from '../state/upkeep/read-clean-up-facts.js';
import { isGarbage, isGarbageOfPurged, segmentsToDrop } from './garbage.js';
import { surveyHeirs } from './heirs.js';
import { abortUploadsOf } from './partial-uploads.js';

export interface Cleaned {
  deleted: number;
  /** A reader's pin or a full store kept something, so the job needs another look. */
  unfinished: boolean;
  /** Something was kept for a job that starts from one of its checkpoints, and that may need it for days. */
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

/** Among a job's objects, those that neither it nor a reader nor an heir needs. `job` is undefined if it was purged. */
async function findGarbage(
  deps: Deps,
  jobId: string,
  job: JobSnapshot | undefined,
  pinned: string[],
  objects: StoredObject[],
): Promise<{ garbage: Pick<StoredObject, 'key'>[]; hasHeirs: boolean }> {
  const unwantedBeside = (needed: Set<string> | undefined): StoredObject[] =>
    objects.filter(({ key }) => (job ? isGarbage(job, key, needed) : isGarbageOfPurged(key, needed)));
  const own = job ? [...job.checkpoints, straysOf(job) ?? []].flat().map(({ id }) => id) : [];
  const kept = [...own, ...pinned];

  // Reading the manifests and the heirs can only show more to be needed, so each is skipped if nothing is left to delete.
  const seesNoHeirs = job && !objects.some(({ key }) => key.startsWith(layout.heirsOf(jobId)));
  const sparesAll = (needed: Set<string> | undefined) => seesNoHeirs && unwantedBeside(needed).length === 0;
  if (sparesAll(new Set(kept.map((id) => manifestKey(jobId, id))))) return { garbage: [], hasHeirs: false };
  const needed = await neededObjects(deps.store, jobId, kept);
  if (sparesAll(needed)) return { garbage: [], hasHeirs: false };

  // Listed after the pins were read: an heir is recorded under a pin, so one or the other has been seen.
  const heirs = await surveyHeirs(deps, jobId);
  const inheritedIds = heirs.waiting.map((heir) => heir.checkpointId);
  const inherited = await neededObjects(deps.store, jobId, inheritedIds);
  const garbage = unwantedBeside(needed && inherited && new Set([...needed, ...inherited]));
  return { garbage: [...garbage, ...heirs.done], hasHeirs: heirs.waiting.length > 0 };
}

/** Deletes what one job no longer needs. */
export async function cleanJob(deps: Deps, jobId: string): Promise<Cleaned> {
  const { store } = deps;
  // Listed before the state is read, so that the state accounts for everything listed.
  const [objects, recordObjects] = await Promise.all([
    listSorted(store, layout.dataOf(jobId)),
    listSorted(store, layout.recordsOf(jobId)),
  ]);
  const facts = await readCleanUpFacts(deps.redis, jobId);
  if (facts.status === 'unknown') return { deleted: 0, unfinished: false };
  const pinned = facts.pinned.length > 0;
  if (facts.status === 'purged' && pinned) return { deleted: 0, unfinished: true };

  // A rebuild must never bring back a state that names what is deleted here, so this state is recorded first.
  const job = facts.status === 'done' ? facts.job : undefined;
  const revision = facts.status === 'done' ? facts.job.revision : facts.revision;
  const records = recordObjects.flatMap(({ key }) => parseRecordKey(key) ?? []);
  const record = (): Promise<boolean> =>
    job ? recordSnapshot(deps, job).then(() => true) : ifThereIsRoom(recordPurge(deps, jobId, revision));
  const wasRecorded = records.some((stored) => stored.revision === revision) || (await record());

  const { garbage, hasHeirs } = await findGarbage(deps, jobId, job, facts.pinned, objects);
  const data = [...garbage, ...segmentsToDrop(segmentsAmong(objects), deps.settings.maxLogBytes)];
  await store.delete([...new Set(data.map(({ key }) => key))]);
  await abortUploadsOf(deps, jobId, job, data);
  // In a full store, the record of a purge may fit now. Until it does, the older ones are all that a rebuild has.
  if (!wasRecorded && !(await record())) return { deleted: data.length, unfinished: true };

  // While a purged job has a submission, a rebuild of Redis knows that something of it is left.
  const keepsSubmission = Boolean(job) || hasHeirs;
  const outdated = records.filter(
    (stored) => stored.revision < revision && (stored.revision > 0 || !keepsSubmission),
  );
  await store.delete(outdated.map(({ key }) => key));
  return { deleted: data.length + outdated.length, unfinished: pinned, hasHeirs };
}
