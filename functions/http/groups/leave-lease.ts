import { GroupLease } from '../../../shared/contracts/job.js';
import { route } from '../../route.js';
import { holdGroup } from '../../state/groups/hold-group.js';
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
    const { discard_results } = await holdGroup(redis, { name, owner, leave: true });
    await events.sweep('groups');
    return { status: 202, json: { name, lease_seconds: 0, discard_results } };
  },
});
