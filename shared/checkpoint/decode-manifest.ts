import { createHash } from 'node:crypto';
import { StringDecoder } from 'node:string_decoder';
import type { z } from 'zod';
import { CHECKPOINT_FORMAT } from '../contracts/abilities.js';
import { BadFormat, decodeVersioned, NewerFormat } from '../contracts/stored-format.js';
import { parentOf } from '../runtime/file-names.js';
import { forEachSliced } from '../runtime/loops.js';
import { KIB } from '../runtime/units.js';
import {
  Block,
  BlockEntry,
  type Entry,
  Header,
  type Manifest,
  OPEN_BLOCKS,
  OPEN_ENTRIES,
  Pack,
  PlainEntry,
} from './manifest-format.js';

const WHAT = 'the manifest';
const LAST_LINE = /^\],"sha256":"([0-9a-f]{64})"\}$/;
const LONGEST_LINE = 256 * KIB;

function damaged(why: string): BadFormat {
  return new BadFormat(`${WHAT} is damaged: ${why}`);
}

function jsonOf(line: string): unknown {
  try {
    return JSON.parse(line.endsWith(',') ? line.slice(0, -1) : line);
  } catch {
    throw damaged('it is not JSON');
  }
}

function checked<T>(schema: z.ZodType<T>, value: unknown): T {
  return decodeVersioned(schema, CHECKPOINT_FORMAT, WHAT, value);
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
  /** The bytes of all the blocks before each position. */
  private readonly bytesBefore = [0];

  add(line: string): void {
    const { manifest } = this;
    if (!manifest) this.manifest = { ...checked(Header, jsonOf(`${line}]}`)), packs: [], entries: [] };
    else if (this.inEntries) this.addEntry(manifest, jsonOf(line));
    else if (line === OPEN_ENTRIES) this.inEntries = true;
    else if (manifest.blocks) manifest.blocks.push(this.checkedBlock(manifest, jsonOf(line)));
    else if (line === OPEN_BLOCKS && manifest.format > 1) manifest.blocks = [];
    else manifest.packs.push(checked(Pack, jsonOf(line)));
  }

  private checkedBlock({ packs }: Manifest, value: unknown): Block {
    const block = checked(Block, value);
    const pack = packs[block.pack];
    if (pack?.kind !== 'blocks' || block.offset + block.size > pack.bytes)
      throw damaged('a block lies in no pack');
    this.bytesBefore.push((this.bytesBefore.at(-1) as number) + block.size);
    return block;
  }

  private addEntry({ packs, entries }: Manifest, value: unknown): void {
    const entry = checked<Entry>(Object.hasOwn(value ?? {}, 'blocks') ? BlockEntry : PlainEntry, value);
    this.tree.add(entry);
    for (const version of entry.type === 'folder' ? [] : [entry, ...(entry.own ?? [])]) {
      if (version.type !== 'file') continue;
      if ('blocks' in version) {
        const [before = Number.NaN, after = Number.NaN] = version.blocks.map((at) => this.bytesBefore[at]);
        if (after - before !== version.size) throw damaged("a file's blocks do not add up to its size");
      } else if ((packs[version.pack]?.kind ?? 'blocks') === 'blocks')
        throw damaged('a file lies in no pack');
    }
    entries.push(entry);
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
  if (format > CHECKPOINT_FORMAT) throw new NewerFormat(WHAT, format, CHECKPOINT_FORMAT);
  if (!checksum) throw damaged('its end is missing');
  if (fault) throw fault;
  if (!builder.manifest || !builder.inEntries) throw damaged('it has no list of entries');
  return builder.manifest;
}
