import type { Deps } from '../deps.js';
import { forgetDeparted } from '../state/fleet/forget-departed.js';
import { readWorker } from '../state/fleet/read-workers.js';
import { checkSilentWorkers } from '../state/upkeep/check-silent-workers.js';
import { failWithoutWorkers } from '../state/upkeep/fail-without-workers.js';
import { expireAll, followUpAndRecord } from './deadlines.js';

async function failStranded({ redis, settings, pools }: Deps): Promise<string[]> {
  const failed: string[] = [];
  while (settings.failWithoutWorkers && !pools?.length) {
    const batch = await failWithoutWorkers(redis);
    if (batch.length === 0) break;
    failed.push(...batch);
  }
  return failed;
}

/** Takes jobs from workers that have gone silent, and ends attempts and reviews that took too long. */
export async function recoverStale(deps: Deps): Promise<Record<string, number>> {
  while ((await checkSilentWorkers(deps.redis, {})).checked > 0);
  // Before leases: a job that has run too long fails, even if its worker is frozen too.
  const timedOut = await expireAll(deps, 'run');
  const recovered = await expireAll(deps, 'lease');
  const unreviewed = await expireAll(deps, 'review');
  const backedOff = await expireAll(deps, 'back-off');
  const stranded = await failStranded(deps);
  await followUpAndRecord(deps, [...timedOut, ...recovered, ...unreviewed, ...backedOff, ...stranded]);

  const departed = await forgetDeparted(deps.redis);
  for (const workerId of departed) await deps.events.removeWorkerQueue(workerId);
  await deps.events.clearIdleQueues(async (workerId) => Boolean(await readWorker(deps.redis, workerId)));
  return {
    recovered: recovered.length,
    timed_out: timedOut.length,
    unreviewed: unreviewed.length,
    stranded: stranded.length,
    workers_forgotten: departed.length,
  };
}
