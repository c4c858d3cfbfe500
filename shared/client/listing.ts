import type { Job, JobList } from '../contracts/job.js';
import type { JobState } from '../contracts/states.js';
import type { Connection } from './connection.js';

export interface JobFilter {
  state?: JobState | undefined;
  group?: string | undefined;
  /** For admins: only this user's jobs. */
  owner?: string | undefined;
  /** Words, each of which is part of the name, the group or the id. */
  search?: string | undefined;
  idPrefix?: string | undefined;
  /** Default: all. */
  limit?: number | undefined;
}

const PAGE_SIZE = 200;

export async function listJobs(connection: Connection, filter: JobFilter): Promise<Job[]> {
  const { state, group, owner, search, idPrefix, limit = Number.POSITIVE_INFINITY } = filter;
  const jobs: Job[] = [];
  let cursor: string | undefined;
  while (jobs.length < limit) {
    const query = {
      state,
      group,
      owner,
      q: search,
      id_prefix: idPrefix,
      cursor,
      limit: Math.min(PAGE_SIZE, limit - jobs.length),
    };
    const page = await connection.call<JobList>('GET', '/jobs', { query });
    jobs.push(...page.jobs);
    if (!page.next_cursor) break;
    cursor = page.next_cursor;
  }
  return jobs;
}
