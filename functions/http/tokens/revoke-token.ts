import { z } from 'zod';
import { Token } from '../../../shared/contracts/access.js';
import { revoke } from '../../access/revocations.js';
import { ApiError } from '../../api-error.js';
import { route } from '../../route.js';
import { listLiveTokens, tokenView } from '../../state/records/tokens.js';

export const revokeToken = route({
  method: 'delete',
  path: '/tokens/{id}',
  summary: 'Revoke a token, by its id or name. Its sessions, streams and joined workers end with it.',
  roles: [],
  responses: { 200: z.object({ revoked: z.array(Token) }) },
  async handle({ params: { id }, caller }, deps) {
    const live = await listLiveTokens(deps.store);
    const byId = live.filter(({ token_id }) => token_id === id);
    // Two that were made at the same moment can share a name.
    const chosen = byId.length > 0 ? byId : live.filter(({ name }) => name === id);
    // What was asked for is not repeated: it may be a token, pasted by mistake.
    if (chosen.length === 0)
      throw new ApiError(404, 'token_not_found', 'No token has that id or name. GET /tokens lists them.');
    for (const { token_id, name } of chosen) {
      await revoke(deps, token_id);
      deps.log.info({ token_id, name, by: caller.name }, 'a token was revoked');
    }
    return { status: 200, json: { revoked: chosen.map(tokenView) } };
  },
});
