import { appendLog } from '../../functions/state/logs/append-log.js';
import type { Backends } from '../../functions/state/records/job-records.js';
import { encodeLine } from '../../shared/contracts/log-lines.js';
import type { SimulatedWorker } from './simulated-worker.js';
import { until } from './until.js';

/** Has the worker take the job that it was given. The returned function adds a chunk of lines to its log's tail. */
export async function startLog(backends: Backends, worker: SimulatedWorker) {
  const attempt = await until(async () => (await worker.takeAssignments())[0], 'an assignment');
  let written = 0;
  return async (lines: string[]): Promise<void> => {
    const chunk = lines.map((line) => encodeLine('stdout', line)).join('');
    const reply = await appendLog(
      backends,
      { ...attempt, rank: 0, first: written, lines: lines.length },
      chunk,
    );
    written += lines.length;
    if (reply.status !== 'done' || reply.accepted !== written) throw new Error('The tail is full');
  };
}
