// The parts of a log that are in the store.
import { z } from 'zod';
import { BadFormat, NewerFormat } from '../../../shared/contracts/stored-format.js';
import { KIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import type { Store, StoredObject } from '../../../shared/storage/store.js';

/** The lines from `first` up to, but not including, `end`, counted from 0. */
export interface Segment {
  key: string;
  size: number;
  first: number;
  end: number;
}

/** How many lines each rank of the attempt with this fence has among the first `at` lines of the log. */
const Tally = z.object({ at: z.int(), fence: z.string().optional(), lines: z.array(z.int()).optional() });
export type Tally = z.infer<typeof Tally>;

// Format 2 is only for segments with lines that name their node. Its second line is the tally at its end, if any.
const LOG_FORMAT = 2;
const HEADER = /^baton-log (?:2\n(.*)|(\d+))\n/;
const HEADER_BYTES = 4 * KIB;

export function segmentsAmong(objects: StoredObject[]): Segment[] {
  return objects.flatMap(({ key, size }) => {
    const [, first, end] = /\/logs\/(\d+)-(\d+)\.log$/.exec(key) ?? [];
    return end ? [{ key, size, first: Number(first), end: Number(end) }] : [];
  });
}

/** By first line. Two writers may have stored the same lines, so segments can overlap. */
export async function listSegments(store: Store, jobId: string): Promise<Segment[]> {
  return segmentsAmong(await listSorted(store, layout.logsOf(jobId)));
}

export function encodeSegment(chunks: { text: string; tally?: string }[]): Buffer {
  const hasNodes = chunks.some((chunk) => chunk.tally);
  const header = hasNodes ? `baton-log 2\n${chunks.at(-1)?.tally ?? ''}` : 'baton-log 1';
  return Buffer.from(`${header}\n${chunks.map((chunk) => chunk.text).join('')}`);
}

/** Of a segment that begins with these bytes. Its first line starts after `length` of them. */
export function headerOf(key: string, start: Buffer): { length: number; tally: string | undefined } {
  const [header, tally, format] = HEADER.exec(start.toString('latin1', 0, HEADER_BYTES)) ?? [];
  if (!header) throw new BadFormat(`${key} is damaged: it does not start like a log segment`);
  if (Number(format) > LOG_FORMAT) throw new NewerFormat(key, Number(format), LOG_FORMAT);
  return { length: header.length, tally };
}

/** The tally of the segment that ends at this line. Without one, no member counts as having lines in the store. */
export async function readStoredTally(store: Store, jobId: string, at: number): Promise<Tally> {
  const segment = (await listSegments(store, jobId)).find(({ end }) => end === at);
  if (!segment) return { at };
  const range = { start: 0, end: Math.min(segment.size, HEADER_BYTES) };
  const start = Buffer.concat(await (await store.get(segment.key, { range })).toArray());
  try {
    return { ...Tally.parse(JSON.parse(headerOf(segment.key, start).tally || 'null')), at };
  } catch {
    // A damaged header may repeat some lines, but must not stop the log.
    return { at };
  }
}
