import { z } from 'zod';
import { ListedCheckpoint } from '../../../shared/contracts/job.js';
import { route } from '../../route.js';
import { checkpointView } from '../views/job-view.js';
import { findJob } from './find-job.js';

export const listCheckpoints = route({
  method: 'get',
  path: '/jobs/{id}/checkpoints',
  summary: 'List the checkpoints that a job keeps, newest first',
  roles: ['user'],
  responses: { 200: z.object({ checkpoints: z.array(ListedCheckpoint) }) },
  async handle(input, deps) {
    const { checkpoints } = await findJob(input, deps);
    // A retry from a chosen checkpoint puts that one first.
    const current = checkpoints.find(({ resumable }) => resumable);
    const listed = checkpoints
      .toSorted((a, b) => b.created_at - a.created_at)
      .map((checkpoint) => ({ ...checkpointView(checkpoint), current: checkpoint === current }));
    return { status: 200, json: { checkpoints: listed } };
  },
});
