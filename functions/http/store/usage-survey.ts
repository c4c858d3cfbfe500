import pLimit from 'p-limit';
import type { JobUsage, StoreUsage, UserUsage } from '../../../shared/contracts/store-usage.js';
import { layout } from '../../../shared/storage/layout.js';
import { type Folder, totalSize } from '../../../shared/storage/objects.js';
import type { Deps } from '../../deps.js';
import { readJobs } from '../../state/jobs/read-jobs.js';
import { type ListedBlob, listBlobs } from '../../state/records/blobs.js';
import { addBlob, summarizeBlob } from './blob-summary.js';
import { Largest } from './largest.js';
import { pagesOfJobs, storedJobs } from './stored-jobs.js';

const MOST_WARNINGS = 10;
const READS_AT_ONCE = 16;

type Owner = string | null;

function sizesOf({ name: job_id, objects }: Folder): Omit<JobUsage, 'name' | 'submitted_by' | 'state'> {
  const below = (prefix: string): number => totalSize(objects.filter(({ key }) => key.startsWith(prefix)));
  return {
    job_id,
    bytes: totalSize(objects),
    checkpoint_bytes: below(layout.checkpointsOf(job_id)),
    log_bytes: below(layout.logsOf(job_id)),
    dataset_bytes: below(layout.uploadsOf(job_id)),
  };
}

/** Adds up the store in one pass. It remembers each blob and user, and of the jobs only the largest. */
export class UsageSurvey {
  private readonly totals = { job_bytes: 0, blob_bytes: 0, record_bytes: 0, unnamed: { blobs: 0, bytes: 0 } };
  private readonly users = new Map<Owner, UserUsage>();
  private readonly uses = new Map<string, { jobs: number; owners: Owner[] }>();
  private readonly warnings: string[] = [];

  constructor(
    private readonly deps: Deps,
    /** Undefined for the whole store. */
    private readonly only: Owner | undefined,
    private readonly limit: number,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<StoreUsage> {
    await this.countRecords();
    const jobs = await this.countJobData();
    const blobs = await pLimit(READS_AT_ONCE).map(await this.countBlobs(), (blob) =>
      summarizeBlob(this.deps.store, blob, this.uses.get(blob.sha256)?.jobs ?? 0),
    );
    const { totals, warnings } = this;
    const users = [...this.users.values()].sort(
      (a, b) => b.job_bytes + b.blob_bytes - a.job_bytes - a.blob_bytes,
    );
    const bytes = totals.job_bytes + totals.blob_bytes + totals.record_bytes;
    return { bytes, ...totals, users, jobs, blobs, warnings };
  }

  /** What belongs to no known job has an undefined owner. */
  private covers(owner: Owner | undefined): boolean {
    return this.only === undefined || this.only === owner;
  }

  private userNamed(name: Owner): UserUsage {
    const user = this.users.get(name) ?? { name, jobs: 0, job_bytes: 0, blob_bytes: 0 };
    this.users.set(name, user);
    return user;
  }

  private async countRecords(): Promise<void> {
    for await (const job of storedJobs(this.deps, this.signal)) {
      if (!this.covers(job.status === 'submitted' ? job.owner : undefined)) continue;
      this.totals.record_bytes += job.recordBytes;
      if (job.status === 'unreadable' && this.warnings.length < MOST_WARNINGS)
        this.warnings.push(`Job ${job.jobId} may name any blob: ${job.problem}`);
      if (job.status !== 'submitted') continue;
      this.userNamed(job.owner).jobs++;
      for (const sha256 of job.blobs) {
        const use = this.uses.get(sha256) ?? { jobs: 0, owners: [] };
        this.uses.set(sha256, use);
        use.jobs++;
        if (!use.owners.includes(job.owner)) use.owners.push(job.owner);
      }
    }
  }

  private async countJobData(): Promise<JobUsage[]> {
    const largest = new Largest<JobUsage>(this.limit);
    for await (const page of pagesOfJobs(this.deps, layout.jobData, this.signal, sizesOf)) {
      const known = await readJobs(
        this.deps.redis,
        page.map(({ job_id }) => job_id),
      );
      for (const sizes of page) {
        const job = known.find(({ job_id }) => job_id === sizes.job_id);
        const owner = job && (job.owner ?? null);
        if (!this.covers(owner)) continue;
        this.totals.job_bytes += sizes.bytes;
        if (owner !== undefined) this.userNamed(owner).job_bytes += sizes.bytes;
        largest.add({
          ...sizes,
          name: job?.name ?? null,
          submitted_by: owner ?? null,
          state: job?.state ?? null,
        });
      }
    }
    return largest.items();
  }

  private async countBlobs(): Promise<ListedBlob[]> {
    const largest = new Largest<ListedBlob>(this.limit);
    for (const blob of (await listBlobs(this.deps.store)).values()) {
      const use = this.uses.get(blob.sha256);
      if (!use && !this.covers(undefined)) continue;
      this.totals.blob_bytes += blob.bytes;
      if (!use) addBlob(this.totals.unnamed, blob);
      for (const owner of use?.owners ?? []) this.userNamed(owner).blob_bytes += blob.bytes;
      largest.add(blob);
    }
    return largest.items();
  }
}
