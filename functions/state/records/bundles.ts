// A large batch is accepted with its submissions in a few bundles, as an object for each job would keep its client
// waiting. The sweep then gives each submission its own object, and deletes the bundle only after that.
import { z } from 'zod';
import { jobIdOf } from '../../../shared/contracts/ids.js';
import { BadFormat, decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { Submission } from '../../../shared/contracts/submission.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { MIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, type Store, type StoredObject } from '../../../shared/storage/store.js';

const BUNDLE_FORMAT = 1;
const StoredBundle = z.object({ format: z.literal(BUNDLE_FORMAT), submissions: z.array(Submission) });
const BUNDLE_KEY = /^bundles\/([0-9a-f]+)\/(\d+)-(\d+)\.json$/;

const MOST_JOBS = 250;
const MOST_CHARACTERS = MIB;
const CACHED_MS = 60_000;

export interface Bundle extends StoredObject {
  batchId: string;
  jobIds: string[];
}

/** By key, the bundles that a store had when it was last listed. Working out their jobs takes a hash for each. */
const lastListed = new WeakMap<Store, Map<string, Bundle>>();
const contents = new PromiseCache<Submission[] | undefined>(8, CACHED_MS);

/** Takes all the submissions of one batch, in their order. */
export function* cutIntoBundles(
  batchId: string,
  submissions: Submission[],
): Generator<{ key: string; body: Buffer }> {
  let texts: string[] = [];
  let characters = 0;
  for (const [index, submission] of submissions.entries()) {
    const text = JSON.stringify(submission);
    texts.push(text);
    characters += text.length;
    const end = index + 1;
    if (texts.length < MOST_JOBS && characters < MOST_CHARACTERS && end < submissions.length) continue;
    yield {
      key: layout.bundle(batchId, end - texts.length, end),
      body: Buffer.from(`{"format":${BUNDLE_FORMAT},"submissions":[${texts.join(',')}]}`),
    };
    [texts, characters] = [[], 0];
  }
}

/** Its key tells which jobs a bundle holds. */
function bundleOf(object: StoredObject): Bundle | undefined {
  const [, batchId, first, end] = BUNDLE_KEY.exec(object.key) ?? [];
  const length = Number(end) - Number(first);
  if (!batchId || length > MOST_JOBS) return undefined;
  return {
    ...object,
    batchId,
    jobIds: Array.from({ length }, (_, n) => jobIdOf(batchId, Number(first) + n)),
  };
}

/** To see every submission, list the bundles before the records. One that moves in between is then among the records. */
export async function listBundles(store: Store): Promise<Bundle[]> {
  const objects = await listSorted(store, layout.bundles);
  const known = lastListed.get(store);
  const bundles = objects.flatMap((object) => known?.get(object.key) ?? bundleOf(object) ?? []);
  lastListed.set(store, new Map(bundles.map((bundle) => [bundle.key, bundle])));
  return bundles;
}

export async function listBundleKeys(store: Store, batchId: string): Promise<string[]> {
  return (await listSorted(store, layout.bundlesOf(batchId))).map(({ key }) => key);
}

/** Undefined if it is gone. */
export async function readBundle(store: Store, key: string): Promise<Submission[] | undefined> {
  try {
    const { submissions } = decodeStoredJson(StoredBundle, BUNDLE_FORMAT, key, await readObject(store, key));
    if (String(submissions.map(({ job_id }) => job_id)) === String(bundleOf({ key, size: 0 })?.jobIds))
      return submissions;
    throw new BadFormat(`${key} is damaged: it is about other jobs`);
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

/** Undefined if no bundle has it, which includes that it has just been given its own object. */
export async function findBundled(store: Store, jobId: string): Promise<Submission | undefined> {
  const among = async (bundles: Bundle[]): Promise<Submission | undefined> => {
    const { key } = bundles.find(({ jobIds }) => jobIds.includes(jobId)) ?? {};
    if (!key) return undefined;
    const submissions = await contents.get(key, () => readBundle(store, key));
    // A repeat of an interrupted batch may store it again.
    if (!submissions) contents.forget(key);
    return submissions?.find(({ job_id }) => job_id === jobId);
  };
  return (await among([...(lastListed.get(store)?.values() ?? [])])) ?? among(await listBundles(store));
}
