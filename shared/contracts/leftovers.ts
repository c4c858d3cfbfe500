// What a script leaves when it is stopped is stored as a checkpoint that is not resumable. It may hold half a save.
import type { Attempt } from './job.js';

export const LEFT_BY = ['crash', 'cancel', 'time-out', 'drain'] as const;
export type LeftBy = (typeof LEFT_BY)[number];

export interface Leftover {
  leftBy: LeftBy;
  /** The id of the checkpoint that the job would resume from. */
  lastWhole: string | null;
}

interface Attempts {
  attempts: { epoch: number; outcome?: Attempt['outcome'] | undefined }[];
}

const CAUSES: Partial<Record<NonNullable<Attempt['outcome']>, LeftBy>> = {
  cancelled: 'cancel',
  timed_out: 'time-out',
  drained: 'drain',
};

/** What stopped the script that left this checkpoint. */
export function leftBy({ attempts }: Attempts, checkpoint: { epoch: number }): LeftBy {
  const outcome = attempts.findLast(({ epoch }) => epoch === checkpoint.epoch)?.outcome;
  return (outcome && CAUSES[outcome]) ?? 'crash';
}

/** Null for a whole checkpoint, for a refresh of its logs, or for none. */
export function leftoverOf(
  job: Attempts,
  checkpoint: { epoch: number; resumable: boolean; refresh?: boolean | undefined } | null | undefined,
  current: { id: string } | undefined,
): Leftover | null {
  if (!checkpoint || checkpoint.resumable || checkpoint.refresh) return null;
  return { leftBy: leftBy(job, checkpoint), lastWhole: current?.id ?? null };
}

export function describeLeftover({ leftBy, lastWhole }: Leftover, output = 'This output'): string {
  const instead = lastWhole ? `The last whole checkpoint is ${lastWhole}.` : 'There is no whole checkpoint.';
  return `${output} is what a ${leftBy} left, and may hold half a save. ${instead}`;
}
