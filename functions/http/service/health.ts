import { z } from 'zod';
import { route } from '../../route.js';

export const health = route({
  method: 'get',
  path: '/health',
  summary: 'Whether this process is alive',
  roles: 'anyone',
  responses: { 200: z.object({ status: z.literal('ok') }) },
  handle: async () => ({ status: 200, json: { status: 'ok' } }),
});
