import { join } from 'node:path';
import type { Connection } from '../../../shared/client/connection.js';
import { Unreachable } from '../../../shared/client/errors.js';
import type { Job } from '../../../shared/contracts/job.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import { note } from '../terminal.js';
import { EventMirror } from './event-mirror.js';
import { JobFolders } from './run-names.js';

const JOBS_AT_ONCE = 4;
const LEAST_PAUSE_MS = 2000;
const PAUSE_PER_JOB_MS = 50;

/** The event files of several jobs, each in a folder of `logdir`. A failure is said once, and tried again at the next update. */
export class JobMirrors {
  /** Set when TensorBoard must forget what it has read. */
  wasRewritten = false;
  /** Until the next update. */
  pauseMs = LEAST_PAUSE_MS;
  private readonly mirrors = new Map<string, EventMirror>();
  private readonly folders = new JobFolders();
  private problems = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly places: { logdir: string; scratch: string },
    private readonly readJobs: () => Promise<Job[]>,
  ) {}

  get isEmpty(): boolean {
    return [...this.mirrors.values()].every(({ isEmpty }) => isEmpty);
  }

  /** By job id. */
  get runNames(): Record<string, string> {
    return Object.fromEntries(this.folders.assign([]));
  }

  async update(): Promise<void> {
    const problems = new Set<string>();
    try {
      const jobs = await this.readJobs();
      const folders = this.folders.assign(jobs);
      this.pauseMs = Math.max(
        LEAST_PAUSE_MS,
        PAUSE_PER_JOB_MS * jobs.filter(({ state }) => !hasEnded(state)).length,
      );
      await inParallel(jobs, JOBS_AT_ONCE, undefined, (job) =>
        this.mirrorOf(job.job_id, folders.get(job.job_id) ?? '')
          .update(job)
          .catch((error) => {
            if (error instanceof Unreachable) throw error;
            problems.add(`Job ${job.job_id}: ${messageOf(error)}`);
          }),
      );
    } catch (error) {
      problems.add(`${messageOf(error)} TensorBoard shows what has come so far. Retrying...`);
    }
    for (const problem of problems) if (!this.problems.has(problem)) note(problem, 'yellow');
    if (problems.size === 0 && this.problems.size > 0) note('The event files are in step again.');
    this.problems = problems;
  }

  private mirrorOf(jobId: string, name: string): EventMirror {
    const { connection, places } = this;
    const onRewrite = (): void => {
      this.wasRewritten = true;
    };
    const mirror =
      this.mirrors.get(jobId) ??
      new EventMirror({ connection, folder: join(places.logdir, name), scratch: places.scratch, onRewrite });
    this.mirrors.set(jobId, mirror);
    return mirror;
  }
}
