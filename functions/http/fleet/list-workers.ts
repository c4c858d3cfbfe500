import { z } from 'zod';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { Worker } from '../../../shared/contracts/worker.js';
import { route } from '../../route.js';
import { readWorkers } from '../../state/fleet/read-workers.js';
import { workerView } from '../views/worker-view.js';
import { reachesWorker } from './own-workers.js';

export const listWorkers = route({
  method: 'get',
  path: '/workers',
  summary: "List the live workers. A worker's token sees its own workers.",
  roles: ['user', ...WORKER_ROLES],
  responses: { 200: z.object({ workers: z.array(Worker) }) },
  async handle({ caller }, { redis }) {
    const workers = await readWorkers(redis, 'live');
    const shown = workers.filter((worker) => reachesWorker(caller, worker));
    return { status: 200, json: { workers: shown.map(workerView) } };
  },
});
