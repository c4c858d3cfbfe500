import type { JobState } from '../../../shared/contracts/states.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

export interface JobFilter {
  state?: JobState;
  group?: string;
  /** The empty name stands for jobs that were submitted without a token of their own. */
  owner?: string;
  /** Part of its name, group or id. */
  search?: string;
  /** The same, but each of its words may be anywhere. */
  words?: string;
  id_prefix?: string;
}

interface Page {
  job_ids: string[];
  cursor?: string;
}

const SCAN_AT_MOST = 100_000;
const run = scriptBeside<
  Omit<JobFilter, 'search' | 'words'> & { texts: string[]; limit: number; cursor?: string },
  Page & { scanned: number }
>(import.meta.url);

/** Newest first. A filter that matches little can give a short page, with a cursor to go on from. */
export async function listJobIds(
  redis: Redis,
  { search = '', words = '', ...filter }: JobFilter,
  limit: number,
  cursor?: string,
): Promise<Page> {
  // Lua lowers ASCII letters only.
  const lowered = (text: string): string => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const texts = [...new Set([search, ...words.split(/\s+/)].filter(Boolean).map(lowered))];
  const page: Page = { job_ids: [], cursor };
  let scanned = 0;
  do {
    const step = await run(redis, {
      ...filter,
      texts,
      limit: limit - page.job_ids.length,
      cursor: page.cursor,
    });
    page.job_ids.push(...luaList(step.job_ids));
    page.cursor = step.cursor;
    scanned += step.scanned;
  } while (page.cursor && page.job_ids.length < limit && scanned < SCAN_AT_MOST);
  return page;
}
