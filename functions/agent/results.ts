import { manifestKey } from '../../shared/checkpoint/manifest.js';
import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import { parseCheckpointId } from '../../shared/contracts/ids.js';
import { MOST_STORED_RESULT_BYTES } from '../../shared/contracts/stored-result.js';
import { MessageRefused } from '../../shared/protocol/failures.js';
import type { Fenced } from '../../shared/protocol/task.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import { layout } from '../../shared/storage/layout.js';
import { StoreRefused } from '../../shared/storage/store.js';
import type { Deps } from '../deps.js';
import { commitCheckpoint } from '../state/attempts/commit-checkpoint.js';
import type { WrittenJob } from '../state/attempts/fenced-write.js';
import { recordOutcome } from '../state/attempts/record-outcome.js';
import { recordSnapshot } from '../state/records/job-records.js';
import { readResult } from '../state/records/job-result.js';
import type { AgentContext, Handler } from './authority/context.js';
import { whileLeased } from './authority/while-leased.js';

// Time for the result handler to store its record, also in a distant store.
const PATIENCE_WITH_RESULT_MS = 300;

type Write = () => Promise<WrittenJob>;

/**
 * Stores the job's record, so that the write survives a loss of Redis's data. A rebuild that is already under way
 * may miss that record, so the write, which is safe to repeat, is made once more afterwards.
 */
async function recordAndConfirm(deps: Deps, written: WrittenJob, write: Write): Promise<Fenced> {
  if (written.status !== 'done') return written;
  await recordSnapshot(deps, written.job).catch((error) => {
    // Redis has it, and the sweep keeps trying to record it.
    if (!(error instanceof StoreRefused)) throw error;
  });
  return { status: (await write()).status };
}

/**
 * Returns once the store has the outcome, or has refused its record. The result handler stores a record with the
 * outcome a moment later anyway, so one is stored here only if that does not come in time.
 */
export async function writeOutcome(attempt: AttemptId, deps: Deps, write: Write): Promise<Fenced> {
  const bell = new Doorbell();
  let isRecorded = false;
  const stopListening = deps.wakeUps.onRecord(attempt.fence, (isCurrent) => {
    isRecorded ||= isCurrent;
    bell.ring();
  });
  try {
    const written = await write();
    if (written.status !== 'done') return written;
    const announcing = deps.events.result(attempt);
    if (written.job.outcome && (await announcing)) await bell.wait(PATIENCE_WITH_RESULT_MS);
    return isRecorded ? { status: 'done' } : await recordAndConfirm(deps, written, write);
  } finally {
    void stopListening();
  }
}

interface Uploads {
  checkpointIds: (string | undefined)[];
  resultKey?: string | undefined;
}

/** A job may point only at what its own attempt has stored. A trusted worker is taken at its word that it is there. */
async function checkUploads(
  task: AttemptId,
  { checkpointIds, resultKey }: Uploads,
  { caller, deps }: AgentContext,
): Promise<void> {
  const ids = checkpointIds.filter((id) => id !== undefined);
  const isOwn = (id: string): boolean => {
    const { fence, number = 0 } = parseCheckpointId(id) ?? {};
    return fence === task.fence && id === `${fence}-${number}` && number > 0 && number < 2 ** 31;
  };
  if (!ids.every(isOwn) || (resultKey !== undefined && resultKey !== layout.result(task.job_id, task.fence)))
    throw new MessageRefused('the message names what another attempt has stored');
  if (!caller.isConfined || (ids.length === 0 && !resultKey)) return;
  // The write itself answers a repeat, or an attempt that is over, whose uploads may be gone by now.
  await whileLeased(task, deps, async () => {
    for (const id of ids) {
      if ((await deps.store.size(manifestKey(task.job_id, id))) === null)
        throw new MessageRefused(`the store has no manifest of ${id}`);
    }
    if (resultKey) {
      if (((await deps.store.size(resultKey)) ?? Number.POSITIVE_INFINITY) > MOST_STORED_RESULT_BYTES)
        throw new MessageRefused('the result is missing from the store, or too large');
      await readResult(deps.store, { result_key: resultKey });
    }
    return {};
  });
}

export const commit: Handler<'commit'> = async ({ task, checkpoint }, context) => {
  const { job_id, fence, rank } = task;
  if (rank !== 0) throw new MessageRefused('only rank 0 commits a checkpoint');
  await checkUploads(task, { checkpointIds: [checkpoint.id] }, context);
  const write: Write = () => commitCheckpoint(context.deps.redis, { job_id, fence, checkpoint });
  return recordAndConfirm(context.deps, await write(), write);
};

export const finish: Handler<'finish'> = async ({ task, ...report }, context) => {
  const { deps } = context;
  const { checkpoint, facts, outcome } = report;
  const attempt = { job_id: task.job_id, fence: task.fence };
  const { rank } = task;
  const isLeadersWord =
    checkpoint || outcome.kind === 'completed' || (outcome.kind === 'released' && outcome.fall_back_to);
  if (rank !== 0 && isLeadersWord)
    throw new MessageRefused('only rank 0 completes a job, or says which checkpoint it goes on from');
  const resultKey = outcome.kind === 'completed' ? outcome.result_key : undefined;
  await checkUploads(task, { checkpointIds: [checkpoint?.id, facts.strays?.id], resultKey }, context);
  return writeOutcome(attempt, deps, () => recordOutcome(deps.redis, { ...attempt, rank, ...report }));
};
