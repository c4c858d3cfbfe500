// Where the tensors of a file lie, for the formats that list them.
import { BadArchive } from '../../../shared/archives/archive.js';
import { ZipReader, zipEntries } from '../../../shared/archives/zip-directory.js';
import type { Extent } from '../../../shared/checkpoint/pack-directory.js';
import { readAt } from '../../../shared/runtime/descriptors.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { MIB } from '../../../shared/runtime/units.js';

const LARGEST_HEADER = 16 * MIB;

export const isZip = (head: Buffer): boolean => head.toString('latin1', 0, 4) === 'PK\x03\x04';

/** It begins with the length of a JSON object, in eight bytes. */
export const isSafetensors = (head: Buffer): boolean => head.toString('latin1', 4, 10) === '\0\0\0\0{"';

/** The tensors that the header lists, whether or not the file reaches them. The first extent is the header's own. */
export async function safetensorsExtents(fd: number, head: Buffer): Promise<Extent[]> {
  const dataStart = 8 + head.readUInt32LE();
  const header = (await readAt(fd, 8, Math.min(dataStart - 8, LARGEST_HEADER))).toString('latin1');
  const extents = [{ start: 0, end: dataStart }];
  await forEachSliced(header.matchAll(/"data_offsets":\s*\[\s*(\d+),\s*(\d+)/g), ([, start, end]) =>
    extents.push({ start: dataStart + Number(start), end: dataStart + Number(end) }),
  );
  return extents;
}

/**
 * The contents of a zip's members. Their headers are left out, since those hold the file's name, and padding that
 * depends on their position.
 */
async function zipMembers(fd: number, size: number, leastBytes: number): Promise<Extent[]> {
  const source = { size, read: (at: number, length: number) => readAt(fd, Math.min(at, size), length) };
  const headers = new ZipReader(source);
  const members: Extent[] = [];
  try {
    for await (const entry of zipEntries(source)) {
      if (entry.packedBytes < leastBytes) continue;
      const start = await headers.contentStart(entry);
      members.push({ start, end: start + entry.packedBytes });
    }
  } catch (error) {
    if (!(error instanceof BadArchive)) throw error;
  }
  return members;
}

/**
 * The tensors of at least `leastBytes`, in any order. A damaged file may give extents that overlap, or lie beyond its
 * end.
 */
export async function tensorsIn(fd: number, size: number, leastBytes: number): Promise<Extent[]> {
  const head = await readAt(fd, 0, 10);
  if (isZip(head)) return zipMembers(fd, size, leastBytes);
  const listed = isSafetensors(head) ? await safetensorsExtents(fd, head) : [];
  return listed.filter(({ start, end }) => end - start >= leastBytes);
}
