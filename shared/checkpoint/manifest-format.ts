import { createHash } from 'node:crypto';
import { StringDecoder } from 'node:string_decoder';
import { z } from 'zod';
import { BadFormat, decodeVersioned, NewerFormat } from '../contracts/stored-format.js';
import { nameFromBytes, nameToBytes, parentOf } from '../runtime/file-names.js';
import { forEachSliced } from '../runtime/loops.js';
import { KIB, MIB } from '../runtime/units.js';

// A manifest is one JSON document with one pack or entry on each line, so that it can be read as it arrives.
// Its last line holds the SHA-256 of all the lines before.
export const MANIFEST_FORMAT = 1;
const WHAT = 'the manifest';
const OPEN_PACKS = ',"packs":[';
const OPEN_ENTRIES = '],"entries":[';
const LAST_LINE = /^\],"sha256":"([0-9a-f]{64})"\}$/;
const LONGEST_LINE = 256 * KIB;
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

const Header = z.object({
  format: z.literal(MANIFEST_FORMAT),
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
const Pack = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('shared'),
    key: packKey,
    bytes: count.max(LARGEST_SHARED_PACK),
    sha256,
    index: PackIndex.optional(),
  }),
  /** Holds one file, whose bytes begin at `offset`. */
  z.object({ kind: z.literal('single'), key: packKey, bytes: count, offset: count }),
]);
export type Pack = z.infer<typeof Pack>;

const Link = z.object({ ...common, type: z.literal('symlink'), target: name });
/** `pack` is a position in the list of packs, and `member` a position in that zip. */
const File = z.object({ ...FileFacts.shape, type: z.literal('file'), pack: count, member: count });

/** What the node of this rank gets in place of the entry, because it wrote something else to that path. */
const OwnVersion = z.discriminatedUnion('type', [
  Link.omit({ path: true }).extend({ rank: count }),
  File.omit({ path: true }).extend({ rank: count }),
]);
const own = z.array(OwnVersion).optional();

const Entry = z.discriminatedUnion('type', [
  z.object({ ...common, type: z.literal('folder') }),
  Link.extend({ own }),
  File.extend({ own }),
]);
export type Entry = z.infer<typeof Entry>;
export type FileEntry = Extract<Entry, { type: 'file' }>;

/** A folder's entry comes before those of what it holds. */
export interface Manifest extends z.infer<typeof Header> {
  packs: Pack[];
  entries: Entry[];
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
  const { packs, entries, format, job_id, id, output_path, nodes, writers } = manifest;
  function* items(list: unknown[]): Generator<string> {
    for (const [index, item] of list.entries())
      yield JSON.stringify(item) + (index + 1 < list.length ? ',' : '');
  }
  yield JSON.stringify({ format, job_id, id, output_path, nodes, writers }).slice(0, -1) + OPEN_PACKS;
  yield* items(packs);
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

function damaged(why: string): BadFormat {
  return new BadFormat(`${WHAT} is damaged: ${why}`);
}

function parse<T>(schema: z.ZodType<T>, json: string): T {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    throw damaged('it is not JSON');
  }
  return decodeVersioned(schema, MANIFEST_FORMAT, WHAT, value);
}

/** Takes entries in order, and refuses whatever could make a restore write outside its folder. */
export class TreeCheck {
  private readonly types = new Map<string, Entry['type']>([['', 'folder']]);

  add({ path, type }: Entry): void {
    if (this.types.has(path)) throw damaged('it names a path twice');
    if (this.types.get(parentOf(path)) !== 'folder') throw damaged('an entry lies in no folder');
    this.types.set(path, type);
  }
}

/** Takes every line but the last. */
class ManifestBuilder {
  manifest: Manifest | undefined;
  inEntries = false;
  private readonly tree = new TreeCheck();

  add(line: string): void {
    const json = line.endsWith(',') ? line.slice(0, -1) : line;
    if (!this.manifest) {
      this.manifest = { ...parse(Header, `${line}]}`), packs: [], entries: [] };
    } else if (this.inEntries) {
      const entry = parse(Entry, json);
      this.tree.add(entry);
      for (const version of entry.type === 'folder' ? [] : [entry, ...(entry.own ?? [])])
        if (version.type === 'file' && !this.manifest.packs[version.pack])
          throw damaged('a file lies in no pack');
      this.manifest.entries.push(entry);
    } else if (line === OPEN_ENTRIES) this.inEntries = true;
    else this.manifest.packs.push(parse(Pack, json));
  }
}

/** Throws BadFormat or NewerFormat, or the error of the stream. */
export async function decodeManifest(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): Promise<Manifest> {
  const builder = new ManifestBuilder();
  const hash = createHash('sha256');
  const decoder = new StringDecoder();
  let start = '';
  let partLine = '';
  let lastLine: string | undefined;
  let fault: unknown;
  const take = (line: string): void => {
    if (lastLine !== undefined) {
      hash.update(`${lastLine}\n`);
      try {
        if (!fault) builder.add(lastLine);
      } catch (error) {
        fault = error;
      }
    }
    lastLine = line;
  };
  for await (const chunk of chunks) {
    const text = decoder.write(chunk);
    if (start.length < 64) start += text.slice(0, 64);
    const lines = (partLine + text).split('\n');
    partLine = lines.pop() ?? '';
    await forEachSliced(lines, take);
    if (partLine.length > LONGEST_LINE) break;
  }
  // The checksum is judged first, so that a flipped digit is not mistaken for a later format.
  const [, checksum] = (partLine + decoder.end() === '' && LAST_LINE.exec(lastLine ?? '')) || [];
  if (checksum && checksum !== hash.digest('hex')) throw damaged('its checksum is wrong');
  const format = Number(/^\s*\{\s*"format":\s*(\d+)/.exec(start)?.[1]);
  if (format > MANIFEST_FORMAT) throw new NewerFormat(WHAT, format, MANIFEST_FORMAT);
  if (!checksum) throw damaged('its end is missing');
  if (fault) throw fault;
  if (!builder.manifest || !builder.inEntries) throw damaged('it has no list of entries');
  return builder.manifest;
}
