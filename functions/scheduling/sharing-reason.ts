// What other users, and a user's own limits, have to do with a job's wait.
import type { Needs } from '../../shared/contracts/submission.js';
import { PREEMPTED } from '../../shared/contracts/user.js';
import { plural } from '../../shared/runtime/units.js';
import type { Share } from '../state/users/read-shares.js';
import type { Preemption } from '../state/users/save-preemptions.js';
import { fewestGpus, fewestNodes } from './node-counts.js';
import { limitExceededBy, ownerOf } from './turns.js';

const USERS_NAMED = 3;

export function preemptionReason(owner: string, { limits }: Share): string {
  return `${PREEMPTED} by a job of ${owner}, who is guaranteed ${plural(limits.guaranteed_gpus ?? 0, 'GPU')}`;
}

export function explainLimit(needs: Needs, share: Share): string | undefined {
  const limit = limitExceededBy(needs, share);
  if (!limit) return undefined;
  const most = share.limits[limit] ?? 0;
  const setting = `${limit} of ${needs.owner} is ${most}`;
  if (limit === 'max_running') return `waiting at its owner's limit: ${setting}, with ${share.jobs} running`;
  const nodes = fewestNodes(needs);
  const gpus = plural(fewestGpus(needs), 'GPU') + (nodes > 1 ? ` over ${nodes} nodes` : '');
  return fewestGpus(needs) > most
    ? `needs ${gpus}, but ${setting}`
    : `waiting at its owner's limit: ${setting}, with ${share.gpus} in use, and it needs ${gpus}`;
}

export function explainRoom(preemptions: Preemption[]): string | undefined {
  if (preemptions.length === 0) return undefined;
  const workers = [...new Set(preemptions.map(({ worker_id }) => worker_id))].sort().join(', ');
  return `waiting for ${plural(preemptions.length, 'borrowing job')} on ${workers} to save and make room`;
}

/** To follow the account of the workers. Empty if no other user's job is ahead. */
export function explainOthers(needs: Needs, ahead: Map<string, number>): string {
  const others = [...ahead].filter(([owner]) => owner !== ownerOf({ needs })).sort((a, b) => b[1] - a[1]);
  const named = others
    .slice(0, USERS_NAMED)
    .map(([owner, jobs]) => `${plural(jobs, 'job')} of ${owner || 'no named user'}`);
  if (others.length > USERS_NAMED)
    named.push(`those of ${plural(others.length - USERS_NAMED, 'other user')}`);
  return named.length > 0 ? `. Ahead of it: ${named.join(', ')}` : '';
}
