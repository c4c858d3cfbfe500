import { GroupLease } from '../../../shared/contracts/job.js';
import { route } from '../../route.js';
import { setGroupLease } from '../../state/groups/set-group-lease.js';
import { groupIdOf, groupPath } from './find-group.js';

export const leaveLease = route({
  method: 'delete',
  path: '/groups/{name}/lease',
  summary: 'Leave a group. Its queued jobs are cancelled, and its running ones finish.',
  roles: ['user'],
  parameters: groupPath,
  responses: { 202: GroupLease },
  async handle(input, { redis, events }) {
    const { group: name, owner } = groupIdOf(input);
    const { discard_results } = await setGroupLease(redis, { name, owner, leave: true });
    await events.sweep('groups');
    return { status: 202, json: { name, lease_seconds: 0, discard_results } };
  },
});
