import pLimit from 'p-limit';
import { JOB_ID } from '../../../shared/contracts/ids.js';
import { blobsNamedBy } from '../../../shared/contracts/submission.js';
import { messageOf, Outage } from '../../../shared/runtime/errors.js';
import { layout } from '../../../shared/storage/layout.js';
import { type Folder, listFolders, totalSize } from '../../../shared/storage/objects.js';
import { ObjectMissing } from '../../../shared/storage/store.js';
import type { Deps } from '../../deps.js';
import { findPurged } from '../../state/jobs/find-purged.js';
import { listBundles } from '../../state/records/bundles.js';
import { readSubmission } from '../../state/records/job-records.js';

const JOBS_PER_PAGE = 100;
const READS_AT_ONCE = 16;

export type StoredJob = { jobId: string; recordBytes: number } & (
  | { status: 'submitted'; owner: string | null; blobs: string[] }
  | { status: 'unreadable'; problem: string }
  /** The sweep has yet to delete its submission. */
  | { status: 'purged' }
  | { status: 'gone' }
);

/** What `summarize` makes of each job's folder below the prefix, a page at a time. */
export async function* pagesOfJobs<T>(
  { store }: Deps,
  prefix: string,
  signal: AbortSignal,
  summarize: (folder: Folder) => T,
): AsyncGenerator<T[]> {
  const page: T[] = [];
  for await (const folder of listFolders(store, prefix)) {
    signal.throwIfAborted();
    if (JOB_ID.test(folder.name)) page.push(summarize(folder));
    if (page.length === JOBS_PER_PAGE) yield page.splice(0);
  }
  if (page.length > 0) yield page;
}

interface ListedJob {
  jobId: string;
  recordBytes: number;
  hasSubmission: boolean;
}

async function* pagesOfRecords(deps: Deps, signal: AbortSignal): AsyncGenerator<ListedJob[]> {
  const bundledBytes = new Map<string, number>();
  for (const { jobIds, size } of await listBundles(deps.store)) {
    const upTo = (index: number): number => Math.floor((size * index) / jobIds.length);
    for (const [index, id] of jobIds.entries()) bundledBytes.set(id, upTo(index + 1) - upTo(index));
  }
  yield* pagesOfJobs(deps, layout.records, signal, ({ name: jobId, objects }) => ({
    jobId,
    recordBytes: totalSize(objects) + (bundledBytes.get(jobId) ?? 0),
    hasSubmission: bundledBytes.delete(jobId) || objects.some(({ key }) => key === layout.submission(jobId)),
  }));
  const onlyBundled = [...bundledBytes].map(([jobId, recordBytes]) => ({
    jobId,
    recordBytes,
    hasSubmission: true,
  }));
  for (let start = 0; start < onlyBundled.length; start += JOBS_PER_PAGE) {
    signal.throwIfAborted();
    yield onlyBundled.slice(start, start + JOBS_PER_PAGE);
  }
}

/** Every job with a record in the store. That includes any which Redis lacks, and a rebuild may bring back. */
export async function* storedJobs(deps: Deps, signal: AbortSignal): AsyncGenerator<StoredJob> {
  for await (const page of pagesOfRecords(deps, signal)) {
    const purged = await findPurged(
      deps.redis,
      page.map(({ jobId }) => jobId),
    );
    yield* await pLimit(READS_AT_ONCE).map(page, async ({ hasSubmission, ...job }): Promise<StoredJob> => {
      if (!hasSubmission) return { ...job, status: 'gone' };
      if (purged.has(job.jobId)) return { ...job, status: 'purged' };
      try {
        const { owner, spec } = await readSubmission(deps.store, job.jobId);
        return { ...job, status: 'submitted', owner, blobs: blobsNamedBy(spec) };
      } catch (error) {
        if (error instanceof Outage) throw error;
        if (error instanceof ObjectMissing) return { ...job, status: 'gone' };
        return { ...job, status: 'unreadable', problem: messageOf(error) };
      }
    });
  }
}
