import type { ControlLink } from '../../shared/protocol/control-link.js';
import { pause } from '../../shared/runtime/waiting.js';
import type { ReusableOutputs } from '../disk/reusable-outputs.js';

/** Deletes what jobs left on this worker once they are finished, wherever that happened. Asks nothing while it has none. */
export async function dropUselessOutputs(
  outputs: Pick<ReusableOutputs, 'jobIds' | 'drop'>,
  { link, pass, everyMs }: { link: ControlLink; pass: string; everyMs: number },
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const job_ids = outputs.jobIds;
    if (job_ids.length > 0) {
      const finished = await link.finishedJobs({ pass, job_ids }, signal).catch(() => undefined);
      await outputs.drop(finished?.job_ids ?? []);
    }
    await pause(everyMs, signal);
  }
}
