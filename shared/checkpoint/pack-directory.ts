// Where the members of a shared pack lie. A pack is a zip with no comment, too small for zip64, and not compressed.
const END_RECORD_BYTES = 22;
export const FIXED_HEADER_BYTES = 30;
const FIXED_RECORD_BYTES = 46;

/** Bytes from `start` up to, but not including, `end`. */
export interface Extent {
  start: number;
  end: number;
}

/** The length of the zip header that `bytes` begin with: its fixed fields, the name, and the extra field. */
export function localHeaderBytes(bytes: Buffer): number {
  return FIXED_HEADER_BYTES + bytes.readUInt16LE(26) + bytes.readUInt16LE(28);
}

/**
 * Each member with its header. The directory is read unchecked, so an extent may be wrong but lies within the pack.
 * The SHA-256 of the file is what shows the damage.
 */
export async function memberExtents(
  packBytes: number,
  read: (extent: Extent) => Promise<Buffer>,
): Promise<Extent[]> {
  const end = packBytes - END_RECORD_BYTES;
  const endRecord = end < 0 ? undefined : await read({ start: end, end: packBytes });
  const start = endRecord?.length === END_RECORD_BYTES ? endRecord.readUInt32LE(16) : end;
  if (start >= end) return [];
  const directory = await read({ start, end });
  const starts: number[] = [];
  for (let at = 0; at + FIXED_RECORD_BYTES <= directory.length; ) {
    starts.push(Math.min(start, directory.readUInt32LE(at + 42)));
    at += [28, 30, 32].reduce((sum, field) => sum + directory.readUInt16LE(at + field), FIXED_RECORD_BYTES);
  }
  return starts.map((from, member) => ({ start: from, end: starts[member + 1] ?? start }));
}

/** Sorted, with those that lie within `gap` bytes of each other joined. */
export function joinedExtents(extents: Extent[], gap: number): Extent[] {
  const joined: Extent[] = [];
  for (const { start, end } of extents.toSorted((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && start <= last.end + gap) last.end = Math.max(last.end, end);
    else if (start < end) joined.push({ start, end });
  }
  return joined;
}
