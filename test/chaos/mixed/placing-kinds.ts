import assert from 'node:assert/strict';
import { GPUS_EACH } from './mixed-rig.js';
import { closedGate, type Kinds, Training, train } from './training.js';

/** Jobs for certain workers, and users who compete for them. */
export const PLACING_KINDS: Kinds = {
  GPUs: (turn) => train(turn, { gpus: turn.random.whole(1, GPUS_EACH), min_vram_gb: 16, priority: 1 }),
  'for a worker of the first release': (turn) =>
    train(turn, { worker_labels: { worker: turn.random.pick(['old-direct', 'old-joined']) } }),
  'allow_guests, on any worker': (turn) => train(turn, { allow_guests: true }),

  async 'a borrower, and a guaranteed job that needs its GPUs'(turn) {
    const [{ users }, gate] = [turn.rig, closedGate(turn)];
    const worker_labels = { worker: turn.random.pick(['direct', 'joined']) };
    const borrower = new Training(turn, { worker_labels, gpus: GPUS_EACH }, gate.config);
    const guaranteed = new Training(turn, { worker_labels, gpus: turn.random.whole(1, GPUS_EACH) });
    // The borrower never ends by itself until the other has completed.
    const first = await (await borrower.submit(users.borrower))
      .untilSaved()
      .then(async () => (await guaranteed.submit(users.guaranteed)).completed())
      .finally(gate.open);
    for (const { reason } of first.attempts) assert.doesNotMatch(String(reason), /^pre-empted/, first.job_id);
    return [first, await borrower.completed()];
  },
};

/** For the workers that dispatch would seldom choose. */
export const OUTSIDE_KINDS: Kinds = {
  "for a pool's machine": (turn) => train(turn, { worker_labels: { worker: 'pool' } }),

  async "on a guest's machine, and a job that loads its output"(turn) {
    const [first] = await train(turn, { allow_guests: true, worker_labels: { worker: 'guest' } });
    const [second] = await train(turn, { depends_on: [first.job_id] });
    const shown = JSON.stringify([first, second]);
    assert(first.guest_data && second.guest_data, shown);
    for (const { worker_id } of second.attempts) assert.match(turn.rig.kindOf(worker_id), /sandbox/, shown);
    return [first, second];
  },
};
