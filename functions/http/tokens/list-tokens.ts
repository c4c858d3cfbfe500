import { z } from 'zod';
import { Token } from '../../../shared/contracts/access.js';
import { route } from '../../route.js';
import { listLiveTokens, tokenView } from '../../state/records/tokens.js';

export const listTokens = route({
  method: 'get',
  path: '/tokens',
  summary: 'List the tokens that are not revoked, oldest first',
  roles: [],
  responses: { 200: z.object({ tokens: z.array(Token) }) },
  async handle(_input, { store }) {
    return { status: 200, json: { tokens: (await listLiveTokens(store)).map(tokenView) } };
  },
});
