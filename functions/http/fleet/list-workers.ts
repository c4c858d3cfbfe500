import { z } from 'zod';
import { Worker } from '../../../shared/contracts/worker.js';
import { route } from '../../route.js';
import { readWorkers } from '../../state/fleet/read-workers.js';
import { workerView } from '../views/worker-view.js';

export const listWorkers = route({
  method: 'get',
  path: '/workers',
  summary: "List the live workers. A worker's token sees its own nodes.",
  roles: ['user', 'worker'],
  responses: { 200: z.object({ workers: z.array(Worker) }) },
  async handle({ caller }, { redis }) {
    const workers = await readWorkers(redis, 'live');
    const shown = workers.filter(
      ({ profile }) => caller.role !== 'worker' || profile.joined_with === caller.tokenId,
    );
    return { status: 200, json: { workers: shown.map(workerView) } };
  },
});
