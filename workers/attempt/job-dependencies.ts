import pLimit from 'p-limit';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { pause } from '../../shared/runtime/waiting.js';
import { CannotStartYet } from '../failures.js';
import type { Dependency } from '../inputs/dependencies.js';
import type { AttemptContext } from './context/attempt-context.js';
import { blame } from './job-inputs.js';

const DEPENDENCY_PAUSE_MS = 1000;
const CALLS_AT_ONCE = 8;
// A pin lasts twenty times as long.
const RENEW_PINS_MS = 15_000;

/** A loss of Redis's data can undo a completion that this job was started on. Its output is then not the final one. */
async function requireCompleted(
  spec: JobSpec,
  dependencies: Dependency[],
  signal: AbortSignal,
): Promise<void> {
  const behind = dependencies.find(({ state }) => state !== null && state !== 'COMPLETED');
  if (!behind || spec.depends_on_mode === 'ended') return;
  // The job may well be given straight back to this worker.
  await pause(DEPENDENCY_PAUSE_MS, signal);
  throw new CannotStartYet(`job ${behind.jobId}, which it depends on, has not completed`);
}

/** Calls `use` while the dependencies' outputs are pinned, and so safe from the sweep. */
export async function withDependencies<T>(
  { host, calls }: AttemptContext,
  spec: JobSpec,
  signal: AbortSignal,
  use: (dependencies: Dependency[]) => Promise<T>,
): Promise<T> {
  const limit = pLimit(CALLS_AT_ONCE);
  const pins: { job_id: string; checkpoint_id: string }[] = [];
  // Neither may fail the attempt: a pin that is not released lapses, and renewals have plenty of slack.
  const pinAll = (keep: boolean): void =>
    void limit.map(pins, (pin) => host.link.pin({ task: calls.task, ...pin, keep }).catch(() => {}));
  const describe = async (job_id: string): Promise<Dependency> => {
    const { dependency } = await calls.make((task) => host.link.dependency({ task, job_id }, signal), signal);
    if (!dependency)
      throw new CannotStartYet(`a guest has since written to job ${job_id}, which it depends on`);
    if (dependency.checkpointId) pins.push({ job_id, checkpoint_id: dependency.checkpointId });
    return { jobId: job_id, ...dependency };
  };
  const renewal = setInterval(pinAll, RENEW_PINS_MS, true);
  try {
    const dependencies = await limit.map(spec.depends_on, (jobId) =>
      describe(jobId).catch(async (error) => {
        throw await blame(host, error, `the output of job ${jobId}, which must be run again`);
      }),
    );
    await requireCompleted(spec, dependencies, signal);
    return await use(dependencies);
  } finally {
    clearInterval(renewal);
    pinAll(false);
  }
}
