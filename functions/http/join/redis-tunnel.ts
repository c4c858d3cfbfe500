import { TUNNEL_PROTOCOL } from '../../../shared/contracts/access.js';
import { ApiError } from '../../api-error.js';
import { route } from '../../route.js';

/** The upgrade itself never reaches a handler: see host/tunnels.ts. */
export const redisTunnel = route({
  method: 'get',
  path: '/join/redis',
  summary: `A joined worker's connection to Redis, with "Upgrade: ${TUNNEL_PROTOCOL}"`,
  roles: ['worker'],
  responses: { 101: null },
  async handle() {
    throw new ApiError(
      426,
      'upgrade_required',
      `This needs "Upgrade: ${TUNNEL_PROTOCOL}". A proxy in front of Baton must pass that header on, as for WebSockets.`,
    );
  },
});
