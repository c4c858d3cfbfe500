// A team is a set of workers that may be the members of one attempt.
import { isIPv6 } from 'node:net';
import type { Candidate } from './fit.js';

/** Whether two workers, by id, are known not to reach each other. */
export type AreApart = (a: string, b: string) => boolean;

// Finding the largest team is finding a largest clique. Past this many steps, the best so far must do.
const MOST_STEPS = 2000;

export function apartBy(pairs: { workers: [string, string] }[]): AreApart {
  const others = new Map<string, Set<string>>();
  const add = (a: string, b: string) => others.set(a, (others.get(a) ?? new Set<string>()).add(b));
  for (const { workers } of pairs) {
    add(workers[0], workers[1]);
    add(workers[1], workers[0]);
  }
  return (a, b) => others.get(a)?.has(b) ?? false;
}

/** A rendezvous is not authenticated, so a guest meets only the workers of its own token. */
export function guestTokenOf({ profile }: Candidate): string | null {
  return profile.guest ? profile.joined_with : null;
}

export function addressFamilyOf({ profile }: Candidate): 'IPv4' | 'IPv6' | undefined {
  if (profile.address) return isIPv6(profile.address) ? 'IPv6' : 'IPv4';
}

/** The workers by guest token, pool and address family, in the order given. One without an address can only run alone. */
export function groupsOf<T extends Candidate>(workers: T[]): T[][] {
  const groups = new Map<string, T[]>();
  for (const worker of workers) {
    const name = `${guestTokenOf(worker)} ${worker.profile.pool} ${addressFamilyOf(worker) ?? `only ${worker.worker_id}`}`;
    const group = groups.get(name) ?? [];
    group.push(worker);
    groups.set(name, group);
  }
  return [...groups.values()];
}

/** The largest team of at most `most` within one group. Of equally large ones, that with the earliest workers. */
export function largestTeamIn<T extends Candidate>(group: T[], most: number, areApart: AreApart): T[] {
  let best: T[] = [];
  let steps = 0;
  function grow(team: T[], rest: T[]): void {
    if (team.length > best.length) best = team;
    for (const [index, next] of rest.entries()) {
      if (best.length >= Math.min(most, team.length + rest.length - index)) return;
      // Even then every worker is tried as the first, so that one who is cut off cannot hide a team of the others.
      if (steps++ > MOST_STEPS && team.length > 0 && index > 0) return;
      const later = rest.slice(index + 1).filter((each) => !areApart(next.worker_id, each.worker_id));
      grow([...team, next], later);
    }
  }
  grow([], group);
  return best;
}

/** The largest team of each group, if it has at least `fewest`. */
export function teamsAmong<T extends Candidate>(
  workers: T[],
  { fewest, most }: { fewest: number; most: number },
  areApart: AreApart,
): T[][] {
  return groupsOf(workers)
    .filter((group) => group.length >= fewest)
    .map((group) => largestTeamIn(group, most, areApart))
    .filter((team) => team.length >= fewest);
}
