import { GroupLease } from '../../../shared/contracts/job.js';
import { GroupLeaseRequest } from '../../../shared/contracts/job-request.js';
import { route } from '../../route.js';
import { setGroupLease } from '../../state/groups/set-group-lease.js';
import { parseJson, readBodyText } from '../requests/json-body.js';
import { validate } from '../requests/validate.js';
import { groupIdOf, groupPath } from './find-group.js';

export const takeLease = route({
  method: 'put',
  path: '/groups/{name}/lease',
  summary:
    "Take or renew a driver's lease on a group. When it lapses, the group's queued jobs are cancelled.",
  roles: ['user'],
  parameters: groupPath,
  body: GroupLeaseRequest.optional(),
  responses: { 200: GroupLease },
  async handle(input, { redis, settings }) {
    const { group: name, owner } = groupIdOf(input);
    const text = await readBodyText(input, {
      bytes: settings.maxRequestBytes,
      variable: 'BATON_MAX_REQUEST_SIZE',
    });
    const body = parseJson(text.trim() || '{}', 'The body', settings.maxJsonDepth);
    const asked = validate(GroupLeaseRequest, body, 'The body', () => Object.keys(GroupLeaseRequest.shape));
    const { lease_ms, discard_results } = await setGroupLease(redis, { name, owner, leave: false, ...asked });
    return { status: 200, json: { name, lease_seconds: lease_ms / 1000, discard_results } };
  },
});
