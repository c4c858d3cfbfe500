import {
  CheckpointDamaged,
  manifestKey,
  objectsOf,
  readBareManifest,
} from '../../../shared/checkpoint/manifest.js';
import { blobsNamedBy, type JobSpec } from '../../../shared/contracts/submission.js';
import type { Assignment } from '../../../shared/protocol/task.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { layout } from '../../../shared/storage/layout.js';
import { type Store, StoreRefused } from '../../../shared/storage/store.js';
import { readJob } from '../../state/jobs/read-jobs.js';
import { type Backends, readSubmission } from '../../state/records/job-records.js';
import { readerOf, readOutputs } from '../../state/transfers/read-outputs.js';

const CHECKPOINT_OBJECT =
  /^jobs\/([0-9a-z]+)\/checkpoints\/\d+-[0-9a-f]{12}-\d+\/(?:manifest\.json|pack-\d+\.(?:zip|json))$/;
const CACHED_MS = 60_000;

interface Inputs extends Pick<JobSpec, 'resume_from' | 'depends_on'> {
  blobKeys: string[];
}

// Every range of a download is checked. Submissions and manifests never change, so they need not be read each time.
const inputsByJob = new PromiseCache<Inputs>(256, CACHED_MS);
const objectsByManifest = new PromiseCache<Set<string>>(16, CACHED_MS);

function inputsOf(store: Store, jobId: string): Promise<Inputs> {
  return inputsByJob.get(jobId, async () => {
    const { spec } = await readSubmission(store, jobId);
    const { resume_from, depends_on } = spec;
    return { resume_from, depends_on, blobKeys: blobsNamedBy(spec).map(layout.blob) };
  });
}

async function checkpointHas(store: Store, jobId: string, id: string, key: string): Promise<boolean> {
  const manifest = manifestKey(jobId, id);
  if (key === manifest) return true;
  try {
    const read = async (): Promise<Set<string>> => objectsOf(await readBareManifest(store, jobId, id));
    return (await objectsByManifest.get(manifest, read)).has(key);
  } catch (error) {
    if (error instanceof CheckpointDamaged) return false;
    throw error;
  }
}

async function isInput(task: Assignment, key: string, { redis, store }: Backends): Promise<boolean> {
  const { job_id } = task;
  if (key.startsWith(layout.uploadsOf(job_id))) return key === (await readJob(redis, job_id))?.dataset?.key;
  const [, owner] = CHECKPOINT_OBJECT.exec(key) ?? [];
  if (owner === job_id) return true;
  const { blobKeys, resume_from, depends_on } = await inputsOf(store, job_id);
  if (!owner) return blobKeys.includes(key);
  const ids = depends_on.includes(owner) ? await readOutputs(redis, owner, readerOf(task)) : [];
  if (resume_from?.job_id === owner) ids.push(resume_from.checkpoint_id);
  for (const id of ids) if (await checkpointHas(store, owner, id, key)) return true;
  return false;
}

/** The refusal is the same whether or not there is such an object. */
export async function requireInput(task: Assignment, key: string, backends: Backends): Promise<void> {
  if (!(await isInput(task, key, backends)))
    throw new StoreRefused(`${JSON.stringify(key)} is not among this attempt's inputs`);
}
