import { JOIN_FORMAT, Joined } from '../../../shared/contracts/access.js';
import { route } from '../../route.js';

export const join = route({
  method: 'get',
  path: '/join',
  summary: 'What "baton worker --join" asks first',
  roles: ['worker'],
  responses: { 200: Joined },
  async handle({ caller }) {
    return { status: 200, json: { format: JOIN_FORMAT, token_id: caller.tokenId } satisfies Joined };
  },
});
