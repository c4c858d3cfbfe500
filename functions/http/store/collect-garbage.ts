import { z } from 'zod';
import { randomToken } from '../../../shared/contracts/ids.js';
import { type BlobSummary, Collected } from '../../../shared/contracts/store-usage.js';
import { Outage } from '../../../shared/runtime/errors.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import { layout } from '../../../shared/storage/layout.js';
import { conflict } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import { route } from '../../route.js';
import { beginCollection } from '../../state/blobs/begin-collection.js';
import { claimBlob } from '../../state/blobs/claim-blob.js';
import { releaseBlob } from '../../state/blobs/release-blob.js';
import { type ListedBlob, listBlobs } from '../../state/records/blobs.js';
import { ifThereIsRoom, recordJob } from '../../state/records/job-records.js';
import { truthParameter, wholeParameter } from '../requests/query.js';
import { addBlob, summarizeBlob } from './blob-summary.js';
import { Largest } from './largest.js';
import { storedJobs } from './stored-jobs.js';

const DELETES_AT_ONCE = 8;
const BLOBS_LISTED = 1000;

type Claim = Parameters<typeof claimBlob>[1];

async function* namedBlobs(deps: Deps, signal: AbortSignal): AsyncGenerator<string> {
  for await (const job of storedJobs(deps, signal)) {
    if (job.status === 'submitted') yield* job.blobs;
    // No rebuild may bring the job back once its blobs are gone.
    if (job.status === 'purged') await ifThereIsRoom(recordJob(deps, job.jobId));
    if (job.status === 'unreadable') {
      const remedy = `Mend that, purge the job, or delete ${layout.recordsOf(job.jobId)} from the store.`;
      throw conflict(
        'job_unreadable',
        `Nothing was freed, since job ${job.jobId} may name any blob: ${job.problem}\n${remedy}`,
      );
    }
  }
}

async function isGranted({ redis }: Deps, claim: Claim): Promise<boolean> {
  const { status } = await claimBlob(redis, claim);
  if (status === 'interrupted') throw new Outage('Redis restarted or lost data, so no more blobs were freed');
  return status === 'done';
}

/** For a blob that is claimed. False if the claim was lost before the data went. */
async function deleteBlob(deps: Deps, { sha256, namedAt }: ListedBlob, claim: Claim): Promise<boolean> {
  try {
    // Without a name, no submission finds it, even if Redis forgets the claim.
    await deps.store.delete(namedAt.map((at) => layout.blobName(sha256, at)));
    if (!(await isGranted(deps, claim))) return false;
    await deps.store.delete([layout.blob(sha256)]);
  } catch (error) {
    // A delete that got no answer may still happen, so its claim is left to lapse.
    if (!(error instanceof Outage)) await releaseBlob(deps.redis, claim);
    throw error;
  }
  await releaseBlob(deps.redis, claim);
  return true;
}

/** The only place where a blob is deleted. docs/architecture.md says why no submission can lose one to it. */
export const collectGarbage = route({
  method: 'post',
  path: '/store/gc',
  summary: 'Delete the blobs that no job names',
  roles: [],
  // Strict, so that a mistyped dry_run deletes nothing.
  query: z.strictObject({
    dry_run: truthParameter.describe('Only say what would be freed').default(false),
    grace_seconds: wholeParameter(0, 86_400)
      .describe('How long an upload is kept for the job that is to follow it')
      .default(3600),
  }),
  responses: { 200: Collected },
  async handle({ query: { dry_run, grace_seconds }, signal }, deps) {
    const start = await beginCollection(deps.redis, {});
    const none = { blobs: 0, bytes: 0 };
    const totals = { freed: { ...none }, named: { ...none }, recent: { ...none } };
    const unnamed = await listBlobs(deps.store);
    for await (const sha256 of namedBlobs(deps, signal)) {
      const blob = unnamed.get(sha256);
      if (blob) addBlob(totals.named, blob);
      unnamed.delete(sha256);
    }

    const terms = { claim: randomToken(), start, grace_ms: grace_seconds * 1000, dry_run };
    const freed = new Largest<BlobSummary>(BLOBS_LISTED);
    await inParallel(unnamed.values(), DELETES_AT_ONCE, signal, async (blob) => {
      const claim = { ...terms, sha256: blob.sha256, named_at: Math.max(0, ...blob.namedAt) };
      const summary = await summarizeBlob(deps.store, blob, 0);
      const isFreed = (await isGranted(deps, claim)) && (dry_run || (await deleteBlob(deps, blob, claim)));
      addBlob(isFreed ? totals.freed : totals.recent, blob);
      if (isFreed) freed.add(summary);
    });
    if (!dry_run) deps.log.info(totals.freed, 'freed the blobs that no job names');
    return { status: 200, json: { dry_run, ...totals, blobs: freed.items() } satisfies Collected };
  },
});
