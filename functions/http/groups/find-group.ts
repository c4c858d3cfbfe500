import { z } from 'zod';
import type { Group } from '../../../shared/contracts/job.js';
import { groupName } from '../../../shared/contracts/job-request.js';
import { NO_OWNER } from '../../../shared/contracts/job-words.js';
import { ApiError, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller, HttpInput } from '../../route.js';
import { countJobs } from '../../state/jobs/count-jobs.js';
import { listJobIds } from '../../state/jobs/list-job-ids.js';
import { type LiveJob, readJobs } from '../../state/jobs/read-jobs.js';
import { namedOwner } from '../jobs/named-owner.js';
import { textParameter } from '../requests/query.js';
import { validate } from '../requests/validate.js';

export interface GroupId {
  group: string;
  owner: string | null;
}

const MOST_RUNS = 1000;

export const groupPath = { name: groupName };

export const ownerQuery = z.object({
  owner: textParameter.describe("For admins: another user's group of this name").optional(),
});

/** Each user has their own group of a name. */
export function groupIdOf({ params, caller }: HttpInput, owner?: string): GroupId {
  return {
    owner: owner ? namedOwner(caller, owner) : caller.name,
    group: validate(groupName, params.name, "The group's name"),
  };
}

function groupNotFound({ group, owner }: GroupId, caller: Caller): ApiError {
  const isOwn = owner === caller.name;
  const where = `no jobs in a group called ${quoted(group)}.`;
  const hint = caller.role === 'admin' ? " For another user's group, add ?owner=NAME." : '';
  const message = isOwn ? `You have ${where}${hint}` : `The owner ${quoted(owner ?? NO_OWNER)} has ${where}`;
  return new ApiError(404, 'group_not_found', message);
}

export async function findGroup({ redis }: Deps, id: GroupId, caller: Caller): Promise<Group> {
  const counts = await countJobs(redis, id);
  if (Object.values(counts).every((count) => count === 0)) throw groupNotFound(id, caller);
  return { name: id.group, counts, ended: counts.QUEUED + counts.PENDING_REVIEW + counts.RUNNING === 0 };
}

/** A group's newest jobs, oldest first, and how many older ones it has. */
export async function findGroupJobs(
  deps: Deps,
  id: GroupId,
  caller: Caller,
  most = MOST_RUNS,
): Promise<{ jobs: LiveJob[]; leftOut: number }> {
  const { counts } = await findGroup(deps, id, caller);
  const page = await listJobIds(deps.redis, { group: id.group, owner: id.owner ?? '' }, most);
  const jobs = await readJobs(deps.redis, page.job_ids.reverse());
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return { jobs, leftOut: Math.max(0, total - page.job_ids.length) };
}
