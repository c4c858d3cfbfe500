import type { Command } from 'commander';
import type { Baton } from '../../shared/client/baton.js';
import type { GroupHandle } from '../../shared/client/group-handle.js';
import type { Session } from '../../shared/contracts/access.js';
import type { Job } from '../../shared/contracts/job.js';
import { NO_OWNER } from '../../shared/contracts/job-words.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { UserError } from '../../shared/runtime/errors.js';
import { plural } from '../../shared/runtime/units.js';
import { note } from './terminal.js';

export interface GroupFlags {
  group?: string;
  owner?: string;
}

interface FoundGroup {
  handle: GroupHandle;
  /** Its name, and its owner's if that is somebody else. */
  title: string;
  jobs: Job[];
  /** Reads its jobs again. */
  relist(): Promise<Job[]>;
}

export function addOwnerFlag(command: Command): Command {
  return command.option('--owner <name>', 'for admins: whose group, if several users have one of that name');
}

export function addGroupFlags(command: Command, description: string): Command {
  return addOwnerFlag(command.option('-g, --group <name>', description));
}

export function checkGroupFlags(typed: string[], { group, owner }: GroupFlags): void {
  if ((typed.length === 0) === (group === undefined))
    throw new UserError('Name some jobs, or give --group, but not both.');
  if (owner !== undefined && group === undefined) throw new UserError('--owner goes with --group.');
  if (owner === '') throw new UserError('--owner is empty.');
}

const ownerOf = (job: Job): string => job.submitted_by ?? NO_OWNER;

function choicesAmong(jobs: Job[]): string {
  const owners = [...new Set(jobs.map(ownerOf))].sort();
  const width = Math.max(...owners.map((owner) => owner.length));
  const lines = owners.map((owner) => {
    const theirs = jobs.filter((job) => ownerOf(job) === owner);
    const unfinished = theirs.filter(({ state }) => !hasEnded(state)).length;
    const whose = owner === NO_OWNER ? ', submitted without a named token' : '';
    return `  --owner ${owner.padEnd(width)}  ${plural(theirs.length, 'job')}, ${unfinished} unfinished${whose}`;
  });
  return lines.join('\n');
}

/** An admin sees every user's group of this name. The caller's own is taken, or else the only one that there is. */
function chooseOwner(name: string, jobs: Job[], own: string): string {
  const others = jobs.filter((job) => ownerOf(job) !== own);
  if (others.length < jobs.length) {
    if (others.length > 0)
      note(`Taking your own group ${name}. For another user's:\n${choicesAmong(others)}`);
    return own;
  }
  const [only = own, ...more] = new Set(jobs.map(ownerOf));
  if (more.length === 0) return only;
  throw new UserError(`Several users have a group ${name}. Say whose:\n${choicesAmong(jobs)}`);
}

export async function findGroup(baton: Baton, name: string, typedOwner?: string): Promise<FoundGroup> {
  const [session, all] = await Promise.all([
    baton.connection.call<Session>('GET', '/session'),
    baton.jobs({ group: name, owner: typedOwner }),
  ]);
  const own = session.name ?? NO_OWNER;
  const owner = typedOwner ?? chooseOwner(name, all, own);
  const title = owner === own || owner === NO_OWNER ? name : `${owner}'s ${name}`;
  // An earlier server lists every owner's.
  const owned = (jobs: Job[]): Job[] => jobs.filter((job) => ownerOf(job) === owner);
  const jobs = owned(all);
  if (jobs.length === 0)
    throw new UserError(`The group ${name}${typedOwner ? ` of ${owner}` : ''} has no jobs.`);
  return {
    handle: baton.group(name, { owner: owner === own ? undefined : owner }),
    title,
    jobs,
    relist: async () => owned(await baton.jobs({ group: name, owner })),
  };
}
