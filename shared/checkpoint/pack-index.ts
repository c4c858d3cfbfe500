import { z } from 'zod';
import { sha256Hex } from '../contracts/ids.js';
import { BadFormat, decodeStoredJson } from '../contracts/stored-format.js';
import { FileFacts, type Pack, type PackIndex } from './manifest-format.js';

const INDEX_FORMAT = 1;

// The files of a crowded pack are listed once, beside it, so that a manifest costs only what changed.
const Listed = z.object({ format: z.literal(INDEX_FORMAT), files: z.array(FileFacts) });

export function indexOf(pack: Pack): PackIndex | undefined {
  return pack.kind === 'shared' ? pack.index : undefined;
}

/** `files` are in the order of the zip's members. */
export function encodePackIndex(files: FileFacts[]): { body: Buffer; index: PackIndex } {
  const lines = files.map((file) => JSON.stringify(file)).join(',\n');
  const body = Buffer.from(`{"format":${INDEX_FORMAT},"files":[\n${lines}\n]}\n`);
  return { body, index: { bytes: body.length, sha256: sha256Hex(body), files: files.length, dropped: [] } };
}

/** Throws BadFormat. */
export function decodePackIndex(pack: Pack, body: Buffer): FileFacts[] {
  const what = `the index of ${pack.key}`;
  if (sha256Hex(body) !== indexOf(pack)?.sha256) throw new BadFormat(`${what} has the wrong SHA-256`);
  return decodeStoredJson(Listed, INDEX_FORMAT, what, body).files;
}

/** The pack as a manifest lists it, for a checkpoint that holds these of its members. */
export function packKeeping(pack: Pack, members: number[]): Pack {
  if (pack.kind !== 'shared' || !pack.index) return pack;
  const kept = new Set(members);
  const all = Array.from({ length: pack.index.files }, (_, member) => member);
  return { ...pack, index: { ...pack.index, dropped: all.filter((member) => !kept.has(member)) } };
}
