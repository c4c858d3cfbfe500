import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import type { Deps } from '../../deps.js';
import { checkLease } from '../../state/attempts/check-lease.js';

/** For what Redis does not fence by itself, such as a read: does the work only if the attempt is not over. */
export async function whileLeased<Fields extends object>(
  { job_id, fence }: AttemptId,
  { redis }: Pick<Deps, 'redis'>,
  work: (job: { dependsOn: string[] }) => Promise<Fields>,
): Promise<Fenced<Fields>> {
  const lease = await checkLease(redis, { job_id, fence });
  if (lease.status !== 'done') return lease;
  return { status: 'done', ...(await work({ dependsOn: lease.depends_on?.split(',') ?? [] })) };
}
