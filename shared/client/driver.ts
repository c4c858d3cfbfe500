import pLimit from 'p-limit';
import { randomToken, sha256Hex } from '../contracts/ids.js';
import type { GroupLease, Job } from '../contracts/job.js';
import type { JobRequest } from '../contracts/job-request.js';
import { UserError } from '../runtime/errors.js';
import type { Connection } from './connection.js';
import { nullOnStatus } from './errors.js';
import { textOf } from './exchange.js';
import { groupPath } from './group-handle.js';
import { JobHandle } from './job-handle.js';
import { listJobs } from './listing.js';
import { type Config, postJob, requestsFor } from './submitting.js';

export interface DriverOptions {
  /** Name it to find the same jobs after a restart. Default: a random name. */
  group?: string | undefined;
  /** Purges the group's jobs if no driver comes back for them. */
  discardResults?: boolean | undefined;
}

const SUBMISSIONS_AT_ONCE = 8;
const RENEWALS_PER_LEASE = 4;

/** The same text for equal requests, whatever the order of their fields. Secrets count by name only. */
function identityOf({ secrets, ...request }: JobRequest): string {
  return JSON.stringify([request, Object.keys(secrets ?? {}).sort()], (_, value) =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
}

function wasOrphaned(job: Job): boolean {
  return job.state === 'CANCELLED' && /driver/.test(job.error ?? '');
}

/** A program's lease on a group of jobs. When it leaves or dies, those that have not started are cancelled. */
export class Driver {
  private readonly timesSubmitted = new Map<string, number>();
  private readonly jobIds = new Set<string>();
  private renewalTimer: NodeJS.Timeout | undefined;
  private renewal: Promise<unknown> = Promise.resolve();
  private revival: Promise<void> | undefined;
  private hasLeft = false;

  private constructor(
    private readonly connection: Connection,
    readonly group: string,
    private readonly discardResults: boolean,
  ) {}

  /** @internal */
  static async start(connection: Connection, options: DriverOptions): Promise<Driver> {
    const { group = `driver-${randomToken()}${randomToken()}`, discardResults = false } = options;
    const driver = new Driver(connection, group, discardResults);
    const lease = await connection.retrying(() => driver.renew());
    // A renewal that fails is made up for by the next.
    const renew = (): void => void driver.renew().catch(() => {});
    driver.renewalTimer = setInterval(renew, (lease.lease_seconds * 1000) / RENEWALS_PER_LEASE).unref();
    return driver;
  }

  /** Gives the job that an earlier driver of this group made of the same request, if there is one. */
  async submit<Result = unknown>(request: JobRequest): Promise<JobHandle<Result>> {
    if (this.hasLeft) throw new UserError(`This driver has left the group ${this.group}.`);
    const grouped = { ...request, group: this.group };
    const identity = sha256Hex(identityOf(grouped));
    // Asking twice for the same job means two jobs, as in repeated trials.
    const times = (this.timesSubmitted.get(identity) ?? 0) + 1;
    this.timesSubmitted.set(identity, times);
    const { job_id, state } = await postJob(this.connection, grouped, {
      idempotencyKey: `${identity}-${times}`,
    });
    this.jobIds.add(job_id);
    const handle = new JobHandle<Result>(this.connection, job_id, (job) => this.endStands(job));
    if (state === 'CANCELLED' || state === 'FAILED') {
      const job = await handle.status();
      if (wasOrphaned(job) || job.error_code === 'no_workers_left')
        await handle.retry().catch(nullOnStatus(409));
    }
    return handle;
  }

  /** One job for each config. After a restart the list may differ: only new configs become new jobs. */
  async map<Result = unknown>(request: JobRequest, configs: readonly Config[]): Promise<JobHandle<Result>[]> {
    const turns = pLimit(SUBMISSIONS_AT_ONCE);
    try {
      return await turns.map(requestsFor(request, configs), (each) => this.submit<Result>(each));
    } finally {
      turns.clearQueue();
    }
  }

  /** Gives up the lease. Jobs that have not started are cancelled; running ones finish. */
  async leave(): Promise<void> {
    if (this.hasLeft) return;
    this.hasLeft = true;
    clearInterval(this.renewalTimer);
    // A renewal that arrived late would take the lease again.
    await this.renewal;
    await this.connection.call('DELETE', `${groupPath(this.group)}/lease`).catch(nullOnStatus(404));
  }

  private renew(): Promise<GroupLease> {
    const json = { discard_results: this.discardResults };
    const renewed = this.connection.open('PUT', `${groupPath(this.group)}/lease`, { json }).then(textOf);
    this.renewal = Promise.allSettled([this.renewal, renewed]).then(() => {});
    return renewed.then(JSON.parse);
  }

  /** A lease also lapses under a living driver, as when its laptop sleeps. What that cancelled is queued again. */
  private async endStands(job: Job): Promise<boolean> {
    if (this.hasLeft || !(wasOrphaned(job) || job.error_code === 'dependency_failed')) return true;
    this.revival ??= this.reviveOrphans().finally(() => {
      this.revival = undefined;
    });
    await this.revival;
    const now = await new JobHandle(this.connection, job.job_id).status();
    return now.state === job.state && !wasOrphaned(now);
  }

  private async reviveOrphans(): Promise<void> {
    await this.connection.retrying(() => this.renew(), { patient: true });
    const cancelled = await listJobs(this.connection, { group: this.group, state: 'CANCELLED' });
    for (const { job_id } of cancelled.filter(wasOrphaned).reverse()) {
      if (this.jobIds.has(job_id))
        await new JobHandle(this.connection, job_id).retry().catch(nullOnStatus(409));
    }
  }
}
