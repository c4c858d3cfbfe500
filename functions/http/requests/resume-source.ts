import pLimit from 'p-limit';
import { JOB_ID } from '../../../shared/contracts/ids.js';
import type { CheckpointState } from '../../../shared/contracts/job-state.js';
import type { JobSpec, ResumeSource } from '../../../shared/contracts/submission.js';
import { badRequest, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import { readJob } from '../../state/jobs/read-jobs.js';
import { keepPinned } from '../../state/records/checkpoint-pin.js';
import { recordHeir } from '../../state/records/heirs.js';
import { readSubmission } from '../../state/records/job-records.js';

const RECORDS_AT_ONCE = 32;

function chooseCheckpoint(
  jobId: string,
  checkpoints: CheckpointState[],
  wanted: string | undefined,
): CheckpointState {
  const named = checkpoints.find(({ id }) => id === wanted);
  if (wanted !== undefined && !named) {
    throw badRequest(
      `resume_from names the unknown checkpoint ${quoted(wanted)}. GET /jobs/${jobId}/checkpoints lists those that the job keeps.`,
    );
  }
  if (named && !named.resumable) {
    throw badRequest(
      `resume_from names checkpoint ${named.id}, which a stopped script left and which may be torn. Choose an earlier one.`,
    );
  }
  const chosen = named ?? checkpoints.find(({ resumable }) => resumable);
  if (!chosen?.files) throw badRequest(`resume_from: job ${jobId} has saved nothing to resume from.`);
  return chosen;
}

/** Finds the checkpoints that one request's jobs start from, and pins them until `release`. */
export class ResumeSources {
  private readonly found = new Map<string, ResumeSource>();
  private readonly pins: (() => void)[] = [];

  constructor(
    private readonly deps: Deps,
    private readonly caller: Caller,
  ) {}

  async find(reference: string): Promise<ResumeSource> {
    const found = this.found.get(reference) ?? (await this.pin(reference));
    this.found.set(reference, found);
    return found;
  }

  /** From here on the sweep leaves those checkpoints alone without a pin, even if their jobs are purged. */
  async recordHeirs(specs: JobSpec[], jobIds: string[]): Promise<void> {
    await pLimit(RECORDS_AT_ONCE).map(specs, async ({ resume_from }, index) => {
      if (resume_from) await recordHeir(this.deps.store, resume_from, jobIds[index] as string);
    });
  }

  release(): void {
    for (const release of this.pins.splice(0)) release();
  }

  private async pin(reference: string): Promise<ResumeSource> {
    const { redis, store } = this.deps;
    const [, job_id = '', wanted] = /^([^:]*)(?::(.*))?$/s.exec(reference.trim()) ?? [];
    // The newest checkpoint can be rotated out between the two steps; then there is a later one.
    for (;;) {
      const job = JOB_ID.test(job_id) ? await readJob(redis, job_id) : undefined;
      if (!job || (this.caller.role !== 'admin' && job.owner !== this.caller.name))
        throw badRequest(`resume_from names the unknown job ${quoted(job_id)}.`);
      const { id: checkpoint_id, format } = chooseCheckpoint(job_id, job.checkpoints, wanted);
      const release = await keepPinned(redis, job_id, checkpoint_id);
      if (!release) continue;
      this.pins.push(release);
      const { code, output_dir, auto_resume } = (await readSubmission(store, job_id)).spec;
      return {
        job_id,
        checkpoint_id,
        code,
        output_dir,
        auto_resume,
        format,
        guest_data: job.needs.guest_data,
      };
    }
  }
}
