import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import type { Found } from '../files/listing.js';
import { parsePythonJson } from '../files/python-json.js';
import { openListed } from '../files/read-listed.js';
import { isSafetensors, isZip, safetensorsExtents } from '../files/tensors.js';

export type Format = 'zip' | 'npy' | 'safetensors' | 'json' | 'pickle' | 'sqlite' | 'text' | 'binary';

/** What a file's own bytes say of it. A file may be unfinished even if `lacksEnd` is false. */
export interface Inspection {
  format: Format;
  lacksEnd: boolean;
}

interface Bytes {
  head: Buffer;
  size: number;
  at(position: number, length: number): Promise<Buffer>;
}

const HEAD_BYTES = 512;
/** The end record of a zip, with the longest comment that can follow it. */
const ZIP_END_BYTES = 22 + 64 * KIB;
const LARGEST_HEADER = 16 * MIB;
const LARGEST_PARSED_JSON = 256 * KIB;
/** The old format of torch.save begins as a pickle, but ends with the bytes of a tensor. */
const OLD_TORCH_MAGIC = '\x8a\x0a\x6c\xfc\x9c\x46';

function tailOf({ size, at }: Bytes, length: number): Promise<Buffer> {
  return at(Math.max(0, size - length), Math.min(size, length));
}

/** The length of an array of objects or records is not worked out. */
async function npyLacksEnd({ head, size, at }: Bytes): Promise<boolean> {
  if (head.length < 12) return true;
  const [start, headerBytes] = head[6] === 1 ? [10, head.readUInt16LE(8)] : [12, head.readUInt32LE(8)];
  const header = (await at(start, Math.min(headerBytes, LARGEST_HEADER))).toString('latin1');
  const [, kind, width = 0] = /^\{'descr': '[<>|=]([a-zA-NP-Z])(\d+)/.exec(header) ?? [];
  const shape = /'shape': \(([^)]*)\)/.exec(header)?.[1]?.match(/\d+/g) ?? [];
  const dataBytes = shape.reduce((bytes, length) => bytes * Number(length), Number(width));
  return size < start + headerBytes + dataBytes * (kind === 'U' ? 4 : 1);
}

function isJson(text: string): boolean {
  try {
    parsePythonJson(text);
    return true;
  } catch {
    return false;
  }
}

async function jsonLacksEnd(bytes: Bytes): Promise<boolean> {
  const text = (await tailOf(bytes, LARGEST_PARSED_JSON)).toString().trimEnd();
  if (bytes.size > LARGEST_PARSED_JSON) return !/[}\]]/.test(text.slice(-1));
  const lastLine = text.slice(text.lastIndexOf('\n') + 1);
  // A file with one value on each line passes as JSON while it has only one.
  return !isJson(text) && !(/^[{[]/.test(lastLine) && isJson(lastLine));
}

/** Below a tab, or the mark of a byte that is not UTF-8. The head may end inside a character. */
function isBinary(head: string): boolean {
  return [...head].some((character) => character < '\t') || head.slice(0, -1).includes('\ufffd');
}

async function inspectBytes(fd: number, bytes: Bytes): Promise<Inspection> {
  const head = bytes.head.toString('latin1');
  if (isZip(bytes.head))
    return { format: 'zip', lacksEnd: !(await tailOf(bytes, ZIP_END_BYTES)).includes('PK\x05\x06') };
  if (head.startsWith('\x93NUMPY')) return { format: 'npy', lacksEnd: await npyLacksEnd(bytes) };
  if (isSafetensors(bytes.head)) {
    const extents = await safetensorsExtents(fd, bytes.head);
    return { format: 'safetensors', lacksEnd: extents.some(({ end }) => end > bytes.size) };
  }
  if (head.startsWith('SQLite format 3\0')) return { format: 'sqlite', lacksEnd: false };
  const protocol = head[0] === '\x80' ? head.charCodeAt(1) : 0;
  if (protocol >= 2 && protocol <= 5 && !head.startsWith(OLD_TORCH_MAGIC, 2))
    return { format: 'pickle', lacksEnd: (await tailOf(bytes, 1)).toString() !== '.' };
  // Raw weights begin with a bracket once in 128 saves. Zeros at the end are room that a writer has yet to fill.
  const text = bytes.head.toString();
  if (/^\s*[{[]/.test(text) && !isBinary(text.replace(/\0+$/, '')))
    return { format: 'json', lacksEnd: await jsonLacksEnd(bytes) };
  return { format: isBinary(text) ? 'binary' : 'text', lacksEnd: false };
}

/** Goes by a file's first bytes, not by its name. Undefined if it is no longer what was listed. */
export async function inspect(folder: string, found: Found): Promise<Inspection | undefined> {
  const fd = await openListed(folder, found).catch(() => undefined);
  if (fd === undefined) return undefined;
  try {
    const at = (position: number, length: number): Promise<Buffer> => readAt(fd, position, length);
    return await inspectBytes(fd, {
      head: await at(0, Math.min(found.size, HEAD_BYTES)),
      size: found.size,
      at,
    });
  } finally {
    await descriptors.close(fd);
  }
}
