import { z } from 'zod';
import { Token, TokenRequest } from '../../../shared/contracts/access.js';
import { conflict, quoted } from '../../api-error.js';
import { route } from '../../route.js';
import { listLiveTokens, storeNewToken } from '../../state/records/tokens.js';
import { readSmallJson } from '../requests/small-json.js';

export const createToken = route({
  method: 'post',
  path: '/tokens',
  summary: 'Make a token. Only this answer shows it.',
  roles: [],
  body: TokenRequest,
  responses: { 201: Token.extend({ token: z.string() }) },
  async handle(input, deps) {
    // Whoever reaches an open API could otherwise leave themselves a way in for when it is closed.
    if (!deps.settings.adminToken) {
      throw conflict(
        'authentication_off',
        'Authentication is off, so a token would restrict nothing. Start Baton with BATON_ADMIN_TOKEN first.',
      );
    }
    const request = await readSmallJson(input, deps, TokenRequest);
    if ((await listLiveTokens(deps.store)).some(({ name }) => name === request.name)) {
      throw conflict(
        'name_taken',
        `There is a token called ${quoted(request.name)}. Choose another name, or revoke that one to replace it.`,
      );
    }
    const made = await storeNewToken(deps.store, request);
    deps.log.info({ token_id: made.token_id, ...request, by: input.caller.name }, 'a token was made');
    return { status: 201, json: made };
  },
});
