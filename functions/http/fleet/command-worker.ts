import { WORKER_COMMANDS, WORKER_ROLES, type WorkerCommand } from '../../../shared/contracts/states.js';
import { Worker } from '../../../shared/contracts/worker.js';
import { ApiError, conflict, quoted } from '../../api-error.js';
import { type Route, route } from '../../route.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import { setWorkerMode } from '../../state/fleet/set-worker-mode.js';
import { workerView } from '../views/worker-view.js';
import { reachesWorker } from './own-workers.js';

const SUMMARIES: Record<WorkerCommand, string> = {
  drain: 'Have a worker hand its jobs off and exit',
  pause: 'Have a worker hand its jobs off and stay',
  cordon: 'Have a worker finish its jobs and take no more',
  resume: 'Have a paused or cordoned worker take jobs again',
};

function commandRoute(command: WorkerCommand): Route {
  const mode = WORKER_COMMANDS[command];
  return route({
    method: 'post',
    path: `/workers/{id}/${command}`,
    summary: SUMMARIES[command],
    roles: WORKER_ROLES,
    responses: { 202: Worker },
    async handle({ params: { id = '' }, caller }, { redis, events }) {
      for (;;) {
        const worker = id.includes(':') ? undefined : await readWorker(redis, id);
        if (!worker)
          throw new ApiError(
            404,
            'worker_not_found',
            `There is no live worker ${quoted(id)}. GET /workers lists them.`,
          );
        if (!reachesWorker(caller, worker)) {
          throw new ApiError(403, 'forbidden', 'This token may command only its own workers.');
        }
        const { worker_id, incarnation, commands } = worker;
        const { status } = await setWorkerMode(redis, { worker_id, incarnation, mode, commands });
        if (status === 'draining')
          throw conflict(
            'worker_draining',
            'The worker is draining and will exit. Start it again afterwards.',
          );
        if (status !== 'done') continue;
        await events.dispatch();
        return { status: 202, json: workerView({ ...worker, mode }) };
      }
    },
  });
}

export const commandWorker = (Object.keys(WORKER_COMMANDS) as WorkerCommand[]).map(commandRoute);
