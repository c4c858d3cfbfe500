import { tokenIdOf } from '../../../shared/contracts/access.js';
import { Exchange, Exchanged } from '../../../shared/contracts/launch.js';
import { exchangeLaunchToken, launchTokenSpent } from '../../access/machine-tokens.js';
import { route } from '../../route.js';
import { isTokenOf, readToken } from '../../state/records/tokens.js';
import { readSmallJson } from '../requests/small-json.js';

export const exchange = route({
  method: 'post',
  path: '/join/exchange',
  summary: "For launched workers: exchange the launch token in the body for the worker's credential",
  roles: 'anyone',
  body: Exchange,
  responses: { 200: Exchanged },
  async handle(input, deps) {
    const { token, secret } = await readSmallJson(input, deps, Exchange);
    const tokenId = tokenIdOf(token);
    // Not from this process's memory, which would still have the record of a machine that is gone.
    const record = tokenId && (await readToken(deps.store, tokenId));
    if (!record || !isTokenOf(record, token)) throw launchTokenSpent();
    return { status: 200, json: await exchangeLaunchToken(deps, record, secret) };
  },
});
