import { z } from 'zod';
import type { Group } from '../../../shared/contracts/job.js';
import { groupName } from '../../../shared/contracts/job-request.js';
import { ApiError, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { HttpInput } from '../../route.js';
import { countJobs } from '../../state/jobs/count-jobs.js';
import { textParameter } from '../requests/query.js';
import { validate } from '../requests/validate.js';

export interface GroupId {
  group: string;
  owner: string | null;
}

export const groupPath = { name: groupName };

export const ownerQuery = z.object({
  owner: textParameter.describe("For admins: another user's group of this name").optional(),
});

/** Each user has their own group of a name. */
export function groupIdOf({ params, caller }: HttpInput, owner?: string): GroupId {
  if (owner && caller.role !== 'admin' && owner !== caller.name)
    throw new ApiError(403, 'forbidden', "Only an admin may name another user's group.");
  return { group: validate(groupName, params.name, "The group's name"), owner: owner ?? caller.name };
}

export async function findGroup({ redis }: Deps, id: GroupId): Promise<Group> {
  const counts = await countJobs(redis, id);
  if (Object.values(counts).every((count) => count === 0)) {
    throw new ApiError(404, 'group_not_found', `You have no jobs in a group called ${quoted(id.group)}.`);
  }
  return { name: id.group, counts, ended: counts.QUEUED + counts.PENDING_REVIEW + counts.RUNNING === 0 };
}
