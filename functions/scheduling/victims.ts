import type { Needs } from '../../shared/contracts/submission.js';
import type { RunningJob } from '../state/jobs/read-running.js';
import { type Candidate, fits } from './fit.js';

/** By user: the GPUs that they have beyond their guarantee. */
export type Borrowed = (owner: string) => number;

// Enough to try every choice among 11 jobs. With more on one worker, the best found by then must do.
const MOST_STEPS = 4096;

export function without<T extends Candidate>(worker: T, jobs: { job_id: string }[]): T {
  return {
    ...worker,
    taken: worker.taken.filter((slot) => !jobs.some(({ job_id }) => job_id === slot.job_id)),
  };
}

/** Lowest first: the fewest jobs that have yet to be asked, the fewest in all, and the least unsaved work. */
export const COSTS: ((victims: RunningJob[]) => number)[] = [
  (victims) => victims.filter((victim) => !victim.is_asked).length,
  (victims) => victims.length,
  (victims) => victims.reduce((sum, { unsaved_ms, gpus }) => sum + unsaved_ms * Math.max(1, gpus), 0),
];

function isCheaper(victims: RunningJob[], than: RunningJob[] | undefined): boolean {
  return !than || (COSTS.map((cost) => cost(victims) - cost(than)).find(Boolean) ?? 0) < 0;
}

/**
 * Whether none of the owner's jobs among these would be within the guarantee once all are gone. If one were, it would
 * pre-empt in its turn. A guarantee is of GPUs, so it covers no job that has none.
 */
function areAllBorrowed(victims: RunningJob[], owner: string, borrowed: Borrowed): boolean {
  const sizes = victims.flatMap((victim) => (victim.owner === owner && victim.gpus) || []);
  return sizes.length === 0 || sizes.reduce((a, b) => a + b) - Math.min(...sizes) < borrowed(owner);
}

/** Without those that the others have made needless. */
export function onlyNeeded(
  victims: RunningJob[],
  makeRoom: (victims: RunningJob[]) => boolean,
): RunningJob[] {
  return victims.reduce((kept, victim) => {
    const others = kept.filter((each) => each !== victim);
    return makeRoom(others) ? others : kept;
  }, victims);
}

/**
 * The cheapest of a worker's jobs whose leaving makes room for such a job, if there are any.
 * `leaving` are those already chosen on the job's other nodes.
 */
export function chooseVictims(
  needs: Needs,
  worker: Candidate,
  candidates: RunningJob[],
  borrowed: Borrowed,
  leaving: RunningJob[],
): RunningJob[] | undefined {
  const makeRoom = (victims: RunningJob[]): boolean => fits(needs, without(worker, victims));
  // In this order, the first choice that the search finds is a good one.
  const sorted = candidates.toSorted(
    (a, b) => Number(b.is_asked) - Number(a.is_asked) || b.gpus - a.gpus || a.unsaved_ms - b.unsaved_ms,
  );
  let best: RunningJob[] | undefined;
  let steps = 0;

  function search(chosen: RunningJob[], rest: RunningJob[]): void {
    if (steps++ > MOST_STEPS || !isCheaper(chosen, best)) return;
    if (makeRoom(chosen)) {
      best = onlyNeeded(chosen, makeRoom);
      return;
    }
    const [next, ...others] = rest;
    if (!next || !makeRoom([...chosen, ...rest])) return;
    if (areAllBorrowed([...leaving, ...chosen, next], next.owner, borrowed))
      search([...chosen, next], others);
    search(chosen, others);
  }

  search(
    [],
    sorted.filter((victim) => areAllBorrowed([...leaving, victim], victim.owner, borrowed)),
  );
  return best;
}
