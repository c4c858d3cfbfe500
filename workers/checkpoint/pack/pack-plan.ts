import type { Pack } from '../../../shared/checkpoint/manifest-format.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { type Found, isUnchanged, type Listing } from '../files/listing.js';
import { packsToRetire } from './known-blocks.js';
import type { BlocksPlace } from './places.js';
import { type StoredFiles, storedCopyOf } from './stored-state.js';

/** Such a file is stored as blocks. */
export const LARGE_FILE_BYTES = MIB;
const SHARED_PACK_BYTES = 6 * MIB;
/** archiver ends a zip in one synchronous burst, which this keeps short. */
const SHARED_PACK_FILES = 500;
const TINY_PACK_BYTES = 256 * KIB;
const MOST_TINY_PACKS = 64;
/** A large file is spooled whole to move some of its blocks, so one checkpoint takes few. */
const MOST_REREAD_BYTES = 1024 * MIB;

/** The small files that go into one new pack, or one large file, whose new blocks take as many packs as they need. */
export interface PlannedPack {
  kind: 'shared' | 'blocks';
  files: Found[];
}

/** What a file takes in a zip, with its two headers. */
function packedBytes({ path, size }: Found): number {
  return size + 76 + 2 * path.length;
}

async function grouped(files: Found[]): Promise<PlannedPack[]> {
  const packs: PlannedPack[] = [];
  let shared: Found[] = [];
  let sharedBytes = 0;
  await forEachSliced(files, (file) => {
    if (file.size >= LARGE_FILE_BYTES) return void packs.push({ kind: 'blocks', files: [file] });
    if (shared.length === SHARED_PACK_FILES || sharedBytes >= SHARED_PACK_BYTES)
      [shared, sharedBytes] = [[], 0];
    if (shared.length === 0) packs.push({ kind: 'shared', files: shared });
    shared.push(file);
    sharedBytes += packedBytes(file);
  });
  return packs;
}

type PackSummary = Pick<Pack, 'kind' | 'bytes'>;

interface PackUse {
  files: Found[];
  liveBytes: number;
}

/** Unchanged files to store again, so that mostly dead packs can go and tiny ones do not pile up. */
function worthMoving(uses: Map<PackSummary, PackUse>, changedBytes: number, totalBytes: number): Found[] {
  const packs = [...uses].map(([{ bytes }, use]) => ({ bytes, ...use }));
  const sparse = packs.filter(({ bytes, liveBytes }) => liveBytes < bytes / 2);
  const deadBytes = sparse.reduce((sum, { bytes, liveBytes }) => sum + bytes - liveBytes, 0);
  // Moving adds at most half to an upload, until the dead bytes come to half of the checkpoint.
  let budget = deadBytes > totalBytes / 2 ? Number.POSITIVE_INFINITY : changedBytes / 2;
  const moving = sparse
    .sort((a, b) => a.liveBytes - b.liveBytes)
    .filter(({ liveBytes }) => {
      budget -= liveBytes;
      return budget >= 0;
    });
  const tiny = packs.filter(
    ({ bytes, files }) => bytes < TINY_PACK_BYTES && files.length < SHARED_PACK_FILES / 4,
  );
  return [...new Set(tiny.length > MOST_TINY_PACKS ? [...moving, ...tiny] : moving)].flatMap(
    ({ files }) => files,
  );
}

/** A capture that is on its way to the store. */
interface Uploading {
  listing: Listing;
  sources: PlannedPack[];
}

/** Where each unchanged file will be once `uploading` has arrived. */
async function packsAfter(
  stored: StoredFiles,
  uploading: Uploading | undefined,
): Promise<(found: Found) => PackSummary | BlocksPlace | undefined> {
  const arriving = new Map<string, PackSummary>();
  await forEachSliced(uploading?.sources ?? [], ({ kind, files }) => {
    const pack = { kind, bytes: files.reduce((sum, file) => sum + packedBytes(file), 0) };
    for (const { path } of files) arriving.set(path, pack);
  });
  return (found) => {
    if (uploading && !isUnchanged(uploading.listing.get(found.path), found)) return undefined;
    const place = storedCopyOf(stored, found)?.place;
    return arriving.get(found.path) ?? (place && ('blocks' in place ? place : place.pack));
  };
}

/** The packs that a checkpoint of `listing` adds to those that are stored, or on their way. Only what `staysPut` is read again. */
export async function planPacks(
  listing: Listing,
  stored: StoredFiles,
  uploading?: Uploading,
  staysPut: (found: Found) => boolean = () => true,
): Promise<PlannedPack[]> {
  const packOf = await packsAfter(stored, uploading);
  const retired = await packsToRetire(stored);
  const changed: Found[] = [];
  const reread: Found[] = [];
  let rereadBytes = 0;
  const uses = new Map<PackSummary, PackUse>();
  let changedBytes = 0;
  let totalBytes = 0;
  await forEachSliced(listing.values(), (found) => {
    if (found.type !== 'file') return;
    totalBytes += packedBytes(found);
    const pack = packOf(found);
    if (!pack) {
      changed.push(found);
      changedBytes += found.size;
    } else if ('blocks' in pack) {
      const keepsRetired = pack.blocks.some((block) => retired.has(block.pack.key));
      if (!keepsRetired || rereadBytes >= MOST_REREAD_BYTES || !staysPut(found)) return;
      reread.push(found);
      rereadBytes += found.size;
    } else if (pack.kind === 'shared') {
      const use = uses.get(pack) ?? { files: [], liveBytes: 0 };
      use.files.push(found);
      use.liveBytes += packedBytes(found);
      uses.set(pack, use);
    }
  });
  return grouped(changed.concat(reread, worthMoving(uses, changedBytes, totalBytes).filter(staysPut)));
}

export function bytesOf(packs: PlannedPack[]): number {
  return packs.reduce((total, { files }) => files.reduce((sum, { size }) => sum + size, total), 0);
}
