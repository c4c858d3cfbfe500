import { createHash } from 'node:crypto';
import { z } from 'zod';
import { CHECKPOINT_FORMAT } from '../contracts/abilities.js';
import { nameFromBytes, nameToBytes } from '../runtime/file-names.js';
import { KIB, MIB } from '../runtime/units.js';

// A manifest is one JSON document with one pack, block or entry on each line, so that it can be read as it arrives.
// Its last line holds the SHA-256 of all the lines before.
// Format 2 adds blocks. A manifest that has none is written as format 1, which every worker reads.
export const LARGEST_BLOCK = 4 * MIB;
const OPEN_PACKS = ',"packs":[';
export const OPEN_BLOCKS = '],"blocks":[';
export const OPEN_ENTRIES = '],"entries":[';
/** Such a pack is read into memory whole. */
const LARGEST_SHARED_PACK = 64 * MIB;
const MOST_SHARED_FILES = 10_000;

const count = z.int().min(0);
const sha256 = z.string().regex(/^[0-9a-f]{64}$/);
const name = z
  .string()
  .min(1)
  .refine(
    (text) => !text.includes('\0') && (text.isWellFormed() || nameFromBytes(nameToBytes(text)) === text),
  );
const common = {
  path: name.refine((path) => !/(^|\/)\.{0,2}(\/|$)/.test(path), 'must stay inside the folder'),
  mode: count.max(0o7777),
  mtime_us: z.number(),
};

export const Header = z.object({
  format: z.literal([1, CHECKPOINT_FORMAT]),
  job_id: z.string(),
  id: z.string(),
  /** The output folder's absolute path, as the script saw it. */
  output_path: z.string().startsWith('/'),
  /** If several nodes wrote it: how many, and the ranks that had a part in its save. */
  nodes: count.optional(),
  writers: z.array(count).optional(),
});

export const FileFacts = z.object({ ...common, size: count, sha256 });
export type FileFacts = z.infer<typeof FileFacts>;

/** Stands for the entries of a pack's files. `dropped` are the members that are not in this checkpoint. */
const PackIndex = z.object({
  bytes: count,
  sha256,
  files: count.max(MOST_SHARED_FILES),
  dropped: z.array(count),
});
export type PackIndex = z.infer<typeof PackIndex>;

/** Relative to the job's checkpoints, since a pack may belong to an earlier one. */
const packKey = z.string().regex(/^\d+-[0-9a-f]{12}-\d+\/pack-\d+\.zip$/);
export const Pack = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('shared'),
    key: packKey,
    bytes: count.max(LARGEST_SHARED_PACK),
    sha256,
    index: PackIndex.optional(),
  }),
  z.object({ kind: z.literal('blocks'), key: packKey, bytes: count }),
  /** How format 1 stored a large file, whose bytes begin at `offset`. */
  z.object({ kind: z.literal('single'), key: packKey, bytes: count, offset: count }),
]);
export type Pack = z.infer<typeof Pack>;

/** A piece of a large file. `pack` is a position in the list of packs, and `offset` is where its bytes begin there. */
export const Block = z.object({ sha256, size: count.min(1).max(LARGEST_BLOCK), pack: count, offset: count });
export type Block = z.infer<typeof Block>;

const Link = z.object({ ...common, type: z.literal('symlink'), target: name });
const AnyFile = FileFacts.extend({ type: z.literal('file') });
/** `pack` is a position in the list of packs, and `member` a position in that zip. */
const WholeFile = AnyFile.extend({ pack: count, member: count });
/** Its blocks are those of the manifest from the first position up to, but not including, the second. */
const BlockFile = AnyFile.extend({ blocks: z.tuple([count, count]) });

/** What the node of this rank gets in place of the entry, because it wrote something else to that path. */
const OwnVersion = z.union([
  Link.omit({ path: true }).extend({ rank: count }),
  WholeFile.omit({ path: true }).extend({ rank: count }),
  BlockFile.omit({ path: true }).extend({ rank: count }),
]);
const own = z.array(OwnVersion).optional();

export const PlainEntry = z.discriminatedUnion('type', [
  z.object({ ...common, type: z.literal('folder') }),
  Link.extend({ own }),
  WholeFile.extend({ own }),
]);
export const BlockEntry = BlockFile.extend({ own });
export type BlockEntry = z.infer<typeof BlockEntry>;
export type Entry = z.infer<typeof PlainEntry> | BlockEntry;
export type FileEntry = Extract<Entry, { type: 'file' }>;
export type WholeEntry = Exclude<FileEntry, BlockEntry>;

/** A folder's entry comes before those of what it holds. */
export interface Manifest extends z.infer<typeof Header> {
  packs: Pack[];
  /** Only in format 2. */
  blocks?: Block[];
  entries: Entry[];
}

export function blocksOf(manifest: Manifest, entry: Pick<BlockEntry, 'blocks'>): Block[] {
  return manifest.blocks?.slice(...entry.blocks) ?? [];
}

/** The checkpoint as the node of this rank gets it back. */
export function manifestFor(manifest: Manifest, rank: number): Manifest {
  const entries = manifest.entries.map((entry): Entry => {
    const version = entry.type === 'folder' ? undefined : entry.own?.find((each) => each.rank === rank);
    return version ? { ...version, path: entry.path } : entry;
  });
  return { ...manifest, entries };
}

function* linesOf(manifest: Manifest): Generator<string> {
  const { packs, blocks, entries, format, job_id, id, output_path, nodes, writers } = manifest;
  function* items(list: unknown[]): Generator<string> {
    for (const [index, item] of list.entries())
      yield JSON.stringify(item) + (index + 1 < list.length ? ',' : '');
  }
  yield JSON.stringify({ format, job_id, id, output_path, nodes, writers }).slice(0, -1) + OPEN_PACKS;
  yield* items(packs);
  if (blocks) {
    yield OPEN_BLOCKS;
    yield* items(blocks);
  }
  yield OPEN_ENTRIES;
  yield* items(entries);
}

export function* encodeManifest(manifest: Manifest): Generator<Buffer> {
  const hash = createHash('sha256');
  let text = '';
  for (const line of linesOf(manifest)) {
    text += `${line}\n`;
    if (text.length < 256 * KIB) continue;
    hash.update(text);
    yield Buffer.from(text);
    text = '';
  }
  yield Buffer.from(`${text}],"sha256":"${hash.update(text).digest('hex')}"}\n`);
}
