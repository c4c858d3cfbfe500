import { BadFormat, NewerFormat } from '../../../shared/contracts/stored-format.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import type { Store, StoredObject } from '../../../shared/storage/store.js';
import { readLogTail } from '../logs/read-log-tail.js';
import { trimLogTail } from '../logs/trim-log-tail.js';
import type { Backends } from './job-records.js';

/** The lines from `first` up to, but not including, `end`, counted from 0. */
export interface Segment {
  key: string;
  size: number;
  first: number;
  end: number;
}

const LOG_FORMAT = 1;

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

/** Where the first line starts in a segment that begins with these bytes. */
export function headerLength(key: string, start: Buffer): number {
  const [header, format] = /^baton-log (\d+)\n/.exec(start.toString('latin1', 0, 32)) ?? [];
  if (!header) throw new BadFormat(`${key} is damaged: it does not start like a log segment`);
  if (Number(format) > LOG_FORMAT) throw new NewerFormat(key, Number(format), LOG_FORMAT);
  return header.length;
}

/** Moves a log's tail from Redis to the store. Anyone may: its lines passed the fence on their way in. */
export async function storeLogTail({ redis, store }: Backends, jobId: string): Promise<void> {
  for (;;) {
    const tail = await readLogTail(redis, jobId);
    const end = tail?.chunks.at(-1)?.end;
    if (!tail || !end) return;
    const text = tail.chunks.map((chunk) => chunk.text).join('');
    const bytes = tail.chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
    await store.put(
      layout.logSegment(jobId, tail.stored, end),
      Buffer.from(`baton-log ${LOG_FORMAT}\n${text}`),
    );
    await trimLogTail(redis, { job_id: jobId, first: tail.stored, end, bytes });
    if (end === tail.lines) return;
  }
}
