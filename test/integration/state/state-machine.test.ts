import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { countJobs } from '../../../functions/state/jobs/count-jobs.js';
import { appendLog } from '../../../functions/state/logs/append-log.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { expireUploads } from '../../../functions/sweeps/upload-expiry.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { checkpointNumbered, profileWith, SimulatedWorker } from '../../support/simulated-worker.js';
import { ModelJob, taken } from './model-job.js';

const manual = readFileSync(new URL('../../../docs/architecture.md', import.meta.url), 'utf8');
const DRAWN = new Set(
  [...manual.matchAll(/^ +([A-Z_]+) --> ([A-Z_]+)/gm)].map(([, from, to]) => `${from} ${to}`),
);

let rig: HandlerRig;
/** Every script that changed something, as it was sent. */
let repeatable: unknown[][] = [];
beforeAll(async () => {
  rig = await startHandlerRig();
  const evalsha = rig.redis.evalsha.bind(rig.redis);
  rig.redis.evalsha = async (...command) => {
    const reply = await evalsha(...command);
    const isTransition =
      /"(fence|round|snapshot|dataset)"/.test(command[2]) && !command[2].includes('"sequence"');
    if (isTransition && JSON.parse(reply).status === 'done') repeatable.push(command);
    return reply;
  };
});
afterAll(() => rig?.stop());

async function play(steps: [string, number, number][]) {
  await rig.reset();
  repeatable = [];
  const { deps } = rig;
  const profiles = [profileWith(), profileWith(), profileWith({ require_approval: true, slots: 2 })];
  const workers = await Promise.all(
    profiles.map((profile, n) => new SimulatedWorker(rig.redis, `w${n}`, profile).join(deps.wakeUps)),
  );
  const jobs: ModelJob[] = [];
  const attempts = [];
  const pick = (list, n) => list[n % list.length];
  const recent = (list, n) => pick(list.slice(-3), n);

  async function deliver(event) {
    if (event.queue === 'result') {
      await result(event.attempt, deps);
      const job = jobs.find(({ id }) => id === event.attempt.job_id);
      if (job.holder?.id.fence === event.attempt.fence) job.settle();
    } else if (event.queue === 'worker') {
      await claim(attempts.find(({ id }) => id.fence === event.attempt.fence));
    } else if (event.queue === 'dispatch') {
      const before = rig.sent.length;
      await Promise.all([dispatch({}, deps), dispatch({}, deps)]);
      for (const { workerId, attempt: id } of rig.sent.slice(before)) {
        const [job, worker] = [
          jobs.find((each) => each.id === id.job_id),
          workers.find((each) => each.id === workerId),
        ];
        expect([job.state, job.awaiting, job.rejectedBy.has(workerId)]).toEqual(['QUEUED', false, false]);
        job.epoch++;
        job.returnable = undefined;
        job.holder = {
          id,
          job,
          worker,
          approved: !worker.profile.require_approval,
          lines: 0,
          checkpoints: 0,
        };
        job.move(job.holder.approved ? 'RUNNING' : 'PENDING_REVIEW');
        attempts.push(job.holder);
      }
    }
  }

  async function claim(attempt) {
    const { status } = await attempt.worker.claim(attempt.id);
    expect(status === 'done').toBe(attempt.job.mayWrite(attempt) && attempt.approved);
    attempt.claimed ||= status === 'done';
  }

  const actions = {
    async submit(a) {
      const [awaiting, max_worker_losses] = [a % 5 === 0, a % 3];
      const id = await rig.submit({
        attempt_timeout_seconds: 9999,
        max_worker_losses,
        dataset_type: awaiting ? 'object_store' : null,
      });
      jobs.push(new ModelJob(id, awaiting, max_worker_losses));
    },
    // An event is delivered from anywhere in the queue, and may stay there to be delivered again.
    async deliver(a, b) {
      if (rig.sent.length > 0)
        await deliver(b % 3 ? rig.sent.splice(a % rig.sent.length, 1)[0] : pick(rig.sent, a));
    },
    async loseEvent(a) {
      rig.sent.splice(a % (rig.sent.length || 1), 1);
    },
    dispatch: () => deliver({ queue: 'dispatch' }),
    async heartbeat(a) {
      const worker = pick(workers, a);
      const { verdicts, assignments } = await worker.beat();
      for (const attempt of attempts.filter(({ id }) => verdicts[id.fence])) {
        const { job } = attempt;
        if (job.returnable === attempt) {
          [job.holder, job.returnable] = [attempt, undefined];
          job.losses--;
          job.move('RUNNING');
        }
        expect(verdicts[attempt.id.fence] === 'superseded').toBe(job.holder !== attempt);
        // It stays among the attempts that write: a zombie takes its time to stop.
        if (job.holder !== attempt) worker.running.delete(attempt.id.fence);
      }
      for (const { fence } of assignments) await claim(attempts.find(({ id }) => id.fence === fence));
    },
    async write(a, b) {
      const attempt = recent(
        attempts.filter((each) => each.claimed && !each.reported),
        a,
      );
      if (!attempt) return;
      const { job, worker, id } = attempt;
      const allowed = job.mayWrite(attempt);
      const checkpoint = checkpointNumbered(id, ++attempt.checkpoints);
      const kind = pick(['log', 'log', 'checkpoint', 'completed', 'failed', 'drained'], b);
      const line = `${id.fence} ${attempt.lines}`;
      const { status } =
        kind === 'log'
          ? await appendLog(rig.deps, { ...id, rank: 0, first: attempt.lines, lines: 1 }, `o ${line}\n`)
          : kind === 'checkpoint'
            ? await worker.commit(id, checkpoint)
            : await worker.finish(
                id,
                { kind, error: 'boom', error_code: 'script_failed', reason: 'drained' },
                checkpoint,
              );
      expect(status === 'done').toBe(allowed);
      if (!allowed) return;
      if (kind === 'log') {
        attempt.lines++;
        job.log.push(line);
        return;
      }
      [job.checkpoint, job.losses] = [checkpoint.id, 0];
      if (kind === 'checkpoint') return;
      attempt.reported = true;
      rig.sent.push({ queue: 'result', attempt: id });
      if (hasEnded(job.state)) job.holder = undefined;
      else job.recorded = kind;
    },
    async expire(a, b) {
      const [job, kind] = [pick(jobs, a), pick(['lease', 'lease', 'run', 'review', 'upload'], b)];
      // The sweep also settles an outcome that has waited for a second, which would make the test depend on time.
      for (const other of jobs)
        await rig.redis.zadd('baton:deadlines:lease', 'XX', Date.now() + 1e7, other.id);
      await rig.expire(kind, job.id);
      await Promise.all([recoverStale(deps), expireUploads(deps)]);
      if (kind === 'lease') job.lose();
      if (kind === 'run' && job.state === 'RUNNING' && !job.recorded) job.stop('FAILED');
      if (kind === 'review' && job.state === 'PENDING_REVIEW') {
        job.unreviewedBy.add(job.holder.worker.id);
        reject(job);
      }
      if (kind === 'upload' && job.state === 'QUEUED' && job.awaiting) job.stop('FAILED');
    },
    async cancel(a) {
      const job = pick(jobs, a);
      const { status } = await rig.call('DELETE /jobs/{id}', { id: job.id });
      job.settle();
      expect(status).toBe(hasEnded(job.state) ? 409 : 202);
      if (status === 202) job.stop('CANCELLED');
    },
    async retry(a) {
      const job = pick(jobs, a);
      const { status } = await rig.call('POST /jobs/{id}/retry', { id: job.id });
      const asksAgain = job.state === 'QUEUED' && job.unreviewedBy.size > 0;
      expect(status).toBe(asksAgain || ['FAILED', 'CANCELLED'].includes(job.state) ? 202 : 409);
      if (status !== 202) return;
      for (const workerId of job.unreviewedBy) job.rejectedBy.delete(workerId);
      job.unreviewedBy.clear();
      if (asksAgain) return;
      job.move('QUEUED');
      [job.holder, job.losses] = [undefined, 0];
    },
    async review(a, b) {
      const job = jobs.find(({ state }) => state === 'PENDING_REVIEW') ?? pick(jobs, a);
      const { status } = await rig.call(`POST /jobs/{id}/${b % 2 ? 'approve' : 'reject'}`, { id: job.id });
      expect(status).toBe(job.state === 'PENDING_REVIEW' ? 202 : 409);
      if (status !== 202) return;
      if (b % 2 === 0) return reject(job);
      job.holder.approved = true;
      job.move('RUNNING');
    },
    async upload(a) {
      const job = pick(jobs, a);
      const { status } = await rig.call('POST /jobs/{id}/upload', { id: job.id });
      expect(status).toBe(job.state === 'QUEUED' && job.awaiting ? 200 : 409);
      job.awaiting &&= status !== 200;
    },
    // A reply was lost, and the script runs again, however much later.
    async repeat(a) {
      if (repeatable.length > 0) await rig.redis.call('evalsha', ...pick(repeatable, a));
    },
  };

  function reject(job) {
    job.rejectedBy.add(job.holder.worker.id);
    job.holder = undefined;
    job.move('QUEUED');
  }

  try {
    await actions.submit(1);
    for (const [name, a, b] of steps) {
      if (name !== 'submit' || jobs.length < 4) await actions[name](a, b);
      const seen = await Promise.all(jobs.map(({ id }) => rig.job(id)));
      expect(seen.map((job) => [job.state, job.epoch ?? 0, job.checkpoint_key, job.log_lines])).toEqual(
        jobs.map((job) => [job.state, job.epoch, job.checkpoint, job.log.length]),
      );
    }
    for (const job of jobs) {
      const { text } = await rig.call('GET /jobs/{id}/logs', { id: job.id, query: { follow: 'false' } });
      expect(text.split('\n').slice(0, -1)).toEqual(job.log);
    }
    for (const [state, count] of Object.entries(await countJobs(rig.redis))) {
      expect(count).toBe(jobs.filter((job) => job.state === state).length);
    }
  } finally {
    for (const worker of workers) worker.disconnect();
  }
}

test('jobs follow the drawn state machine, with events lost, doubled and reordered and scripts repeated', async () => {
  const weights = {
    submit: 2,
    deliver: 5,
    loseEvent: 1,
    dispatch: 4,
    heartbeat: 4,
    write: 6,
    expire: 5,
    cancel: 1,
    retry: 3,
    review: 1,
    upload: 1,
    repeat: 4,
  };
  const names = Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
  const step = fc.noBias(fc.tuple(fc.constantFrom(...names), fc.nat(999), fc.nat(999)));
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 150, maxLength: 150 }), play), {
    seed: 20260101,
    numRuns: 15,
    endOnFailure: true,
  });
  expect([...taken].sort()).toEqual([...DRAWN].sort());
});
