import { z } from 'zod';
import { Outage } from '../../../shared/runtime/errors.js';
import { readPhase } from '../../../shared/state/rebuild/read-phase.js';
import { route } from '../route.js';

export const ready = route({
  method: 'get',
  path: '/ready',
  summary: 'Whether Redis and the store can be reached, and jobs are accepted',
  roles: 'anyone',
  responses: { 200: z.object({ status: z.literal('ready') }) },
  async handle(_input, { redis, store }) {
    // Anyone may ask, so the answer names the part that is away and not its address.
    const away = (part: string) => (): never => {
      throw new Outage(`${part} cannot be reached`);
    };
    const [{ phase }] = await Promise.all([
      readPhase(redis, {}).catch(away('Redis')),
      store.check().catch(away('The store')),
    ]);
    if (phase !== 'ready' && phase !== 'history')
      throw new Outage('Baton is checking Redis against the store');
    return { status: 200, json: { status: 'ready' } };
  },
});
