import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { CACHE_KEY } from '../../shared/contracts/cache-keys.js';
import { decodeStoredJson } from '../../shared/contracts/stored-format.js';
import { measureTree } from './folders.js';

const FORMAT = 1;
/** Written last: a folder without it is half built. */
export const RECORD_FILE = 'entry.json';
const LABEL_FILE = 'label';

const EntryRecord = z.object({
  format: z.literal(FORMAT),
  key: z.string(),
  files: z.number(),
  bytes: z.number(),
  changedAt: z.number(),
  notes: z.record(z.string(), z.string()),
});
export type Notes = Record<string, string>;

/** An environment or an input in the cache. */
export interface Entry extends z.infer<typeof EntryRecord> {
  folder: string;
  usedAt: number;
  /** What dispatch knows it by. See cache-keys.ts. */
  label?: string | undefined;
  /** False until an entry from an earlier run is seen to have survived, as it may not after a power cut. */
  checked: boolean;
}

/** Throws unless the folder holds a finished entry. */
export async function readEntry(folder: string): Promise<Entry> {
  const file = join(folder, RECORD_FILE);
  const record = decodeStoredJson(EntryRecord, FORMAT, file, await readFile(file));
  const usedAt = (await stat(file)).mtimeMs;
  // A bad one would have every heartbeat refused.
  const label = await readFile(join(folder, LABEL_FILE), 'utf8').catch(() => '');
  return { ...record, folder, usedAt, label: CACHE_KEY.test(label) ? label : undefined, checked: false };
}

/** Call it once the folder's `data` is complete. */
export async function finishEntry(folder: string, key: string, notes: Notes): Promise<Entry> {
  const { files, bytes, changedAt } = await measureTree(join(folder, 'data'));
  const record = { format: FORMAT, key, files, bytes, changedAt, notes } as const;
  await writeFile(join(folder, RECORD_FILE), JSON.stringify(record));
  return { ...record, folder, usedAt: Date.now(), checked: true };
}

export function labelEntry(entry: Entry, label: string | undefined): void {
  if (!label || label === entry.label) return;
  entry.label = label;
  writeFile(join(entry.folder, LABEL_FILE), label).catch(() => {});
}
