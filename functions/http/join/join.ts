import { JOIN_FORMAT, Joined } from '../../../shared/contracts/access.js';
import { PROTOCOL_FORMAT } from '../../../shared/protocol/calls.js';
import { route } from '../../route.js';

export const join = route({
  method: 'get',
  path: '/join',
  summary: 'What "baton worker --join" asks first',
  roles: ['worker', 'guest'],
  responses: { 200: Joined },
  async handle({ caller }, { settings }) {
    const json: Joined = {
      format: JOIN_FORMAT,
      token_id: caller.tokenId,
      protocol: PROTOCOL_FORMAT,
      legacy_join: settings.legacyJoin,
    };
    return { status: 200, json };
  },
});
