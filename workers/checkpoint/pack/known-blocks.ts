// Which stored blocks a new checkpoint may point to, in place of sending them.
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { StoredBlock } from './places.js';
import type { StoredFiles } from './stored-state.js';

/** What a block takes in a zip besides its content. */
const HEADER_BYTES = 230;

function* blocksIn(stored: StoredFiles): Generator<StoredBlock> {
  for (const { place } of stored.values()) if ('blocks' in place) yield* place.blocks;
}

/**
 * The emptiest packs, as many as must go for the rest to hold no more dead bytes than the files have live ones.
 * Their live blocks are stored again. Taking the emptiest, and no more than needed, spreads that cost thinly.
 */
export async function packsToRetire(stored: StoredFiles): Promise<Set<string>> {
  const uses = new Map<string, { bytes: number; live: number; offsets: Set<number> }>();
  await forEachSliced(blocksIn(stored), ({ pack, offset, size }) => {
    const use = uses.get(pack.key) ?? { bytes: pack.bytes, live: 0, offsets: new Set() };
    if (!use.offsets.has(offset)) use.live += size + HEADER_BYTES;
    use.offsets.add(offset);
    uses.set(pack.key, use);
  });
  let excess = [...uses.values()].reduce((sum, { bytes, live }) => sum + bytes - 2 * live, 0);
  const retired = new Set<string>();
  for (const [key, { bytes, live }] of [...uses].sort(
    ([, a], [, b]) => a.live / a.bytes - b.live / b.bytes,
  )) {
    if (excess <= 0) break;
    retired.add(key);
    excess -= bytes - live;
  }
  return retired;
}

/** By SHA-256. Leaves out the blocks of packs that are to be retired, and of any that `livePacks` does not name. */
export async function knownBlocks(
  stored: StoredFiles,
  livePacks?: ReadonlySet<string>,
): Promise<Map<string, StoredBlock>> {
  const retired = await packsToRetire(stored);
  const known = new Map<string, StoredBlock>();
  await forEachSliced(blocksIn(stored), (block) => {
    const { key } = block.pack;
    if (!retired.has(key) && (livePacks?.has(key) ?? true)) known.set(block.sha256, block);
  });
  return known;
}
