import assert from 'node:assert/strict';
import { nullOnStatus } from '../../../shared/client/errors.js';
import type { Job } from '../../../shared/contracts/job.js';
import type { ErrorCode } from '../../../shared/contracts/states.js';
import { closedGate, type Kinds, Training, type Turn } from './training.js';

const PLANNED_EXIT_CODE = 7;

function assertFailed(job: Job, code: ErrorCode): Job {
  assert.deepEqual([job.state, job.error_code], ['FAILED', code], JSON.stringify(job));
  return job;
}

async function cancelledAfterSave(turn: Turn) {
  const gate = closedGate(turn);
  const training = await new Training(turn, {}, gate.config).submit();
  await training.untilSaved().finally(() => training.handle.cancel());
  const job = await training.ended();
  assert.equal(job.state, 'CANCELLED', JSON.stringify(job));
  gate.open();
  return { training, job };
}

/** Jobs that do not simply complete. */
export const ENDING_KINDS: Kinds = {
  async 'fails, and is retried'(turn) {
    const gate = closedGate(turn, { fails: true });
    const training = await new Training(turn, {}, gate.config).submit();
    let job = assertFailed(await training.ended(), 'script_failed');
    assert.equal(job.exit_code, PLANNED_EXIT_CODE, JSON.stringify(job));
    assert.match(String(job.error), /fails on purpose/);
    gate.open();
    // After a wipe the job may be running again, until its worker repeats the outcome.
    do {
      await training.handle.retry().catch(nullOnStatus(409));
      job = await training.ended();
    } while (training.hasMetWipe && job.exit_code === PLANNED_EXIT_CODE);
    return [await training.completed()];
  },

  async 'is cancelled, and retried'(turn) {
    const { training } = await cancelledAfterSave(turn);
    await training.handle.retry();
    return [await training.completed()];
  },

  async 'resume_from, at times a job that is then purged'(turn) {
    const { training: first, job } = await cancelledAfterSave(turn);
    const { checkpoint_mode } = first.request;
    const heir = await new Training(
      turn,
      { resume_from: job.job_id, checkpoint_mode },
      first.config,
    ).submit();
    const isPurged = turn.random.chance(0.5);
    if (isPurged) await first.handle.purge();
    const completed = await heir.completed();
    assert(!heir.log.includes('from 0'), `${completed.job_id} started over`);
    return isPurged ? [completed] : [job, completed];
  },

  async 'stalls, and is resumed'(turn) {
    const gate = closedGate(turn);
    const training = await new Training(turn, { stall_timeout_seconds: 3 }, gate.config).submit();
    await training
      .until('a stall', ({ attempts }) => attempts.some(({ reason }) => reason?.includes('stalled')))
      .finally(gate.open);
    return [await training.completed()];
  },

  async 'times out, beside a job that waits for its end'(turn) {
    const slow = await new Training(turn, { attempt_timeout_seconds: 3 }, closedGate(turn).config).submit();
    const next = await new Training(turn, {
      depends_on: [slow.handle.id],
      depends_on_mode: 'ended',
    }).submit();
    return [assertFailed(await slow.ended(), 'timed_out'), await next.completed()];
  },

  async 'fails in its set-up'(turn) {
    const training = await new Training(turn, { setup_command: 'exit 5' }).submit();
    return [assertFailed(await training.ended(), 'setup_failed')];
  },
};
