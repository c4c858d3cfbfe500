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
import { DRAWN, endings, ModelAttempt, ModelJob, OUTCOMES, SIZES, taken } from './model-job.js';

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
  const reviewed = (token: string) => ({ require_approval: true, joined_with: token });
  const workers = await Promise.all(
    [{}, { slots: 2 }, { slots: 2, ...reviewed('ada') }, reviewed('bob')].map(async (changes, n) => {
      const profile = profileWith({ address: `10.0.0.${n}`, abilities: ['nodes'], ...changes });
      const worker = await new SimulatedWorker(rig.redis, `w${n}`, profile).join(deps.wakeUps);
      return Object.assign(worker, { slots: new Set() });
    }),
  );
  const jobs: ModelJob[] = [];
  const attempts: ModelAttempt[] = [];
  const attemptWith = (fence) => attempts.find(({ id }) => id.fence === fence);
  const pick = (list, n) => list[n % list.length];
  const recent = (list, n) => pick(list.slice(-4), n);

  async function deliver(event) {
    if (event.queue === 'result') {
      await result(event.attempt, deps);
      const job = jobs.find(({ id }) => id === event.attempt.job_id);
      if (job.holder?.id.fence === event.attempt.fence) job.settle();
    } else if (event.queue === 'worker') {
      await claim(attemptWith(event.attempt.fence).members[event.attempt.rank]);
    } else if (event.queue === 'dispatch') {
      const before = rig.sent.length;
      await Promise.all([dispatch({}, deps), dispatch({}, deps)]);
      const assignments = rig.sent.slice(before).filter(({ queue }) => queue === 'worker');
      // Two attempts of one job, or one that only some members were given, would show in its ranks.
      for (const job of jobs) {
        const given = assignments.filter(({ attempt }) => attempt.job_id === job.id);
        if (given.length > 0) start(job, given);
      }
    }
  }

  function start(job: ModelJob, given) {
    const id = { job_id: job.id, fence: given[0].attempt.fence };
    expect([job.state, job.awaiting]).toEqual(['QUEUED', false]);
    expect(job.sizes).toContain(new Set(given.map(({ workerId }) => workerId)).size);
    expect(given.map(({ attempt, workerId }) => [attempt, job.rejectedBy.has(workerId)])).toEqual(
      given.map((_, rank) => [{ ...id, rank }, false]),
    );
    const team = given.map(({ workerId }) => workers.find((each) => each.id === workerId));
    attempts.push(new ModelAttempt(id, job, team));
    job.start(attempts.at(-1));
  }

  async function claim(member) {
    const { attempt, worker, id } = member;
    const { status } = await worker.claim(id);
    expect(status === 'done').toBe(attempt.job.mayWrite(attempt) && attempt.awaitingReview.length === 0);
    member.claimed ||= status === 'done';
  }

  const actions = {
    async submit(a) {
      const [awaiting, max_worker_losses] = [a % 7 === 0, a % 3];
      const sizes = pick(SIZES, a);
      const id = await rig.submit({
        attempt_timeout_seconds: 9999,
        max_worker_losses,
        min_nodes: sizes[0],
        nodes: sizes.at(-1),
        dataset_type: awaiting ? 'object_store' : null,
      });
      jobs.push(new ModelJob(id, awaiting, max_worker_losses, sizes));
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
    async claimAll(a) {
      for (const member of recent(attempts, a)?.members ?? []) await claim(member);
    },
    async heartbeat(a) {
      const worker = pick(workers, a);
      const { verdicts, assignments } = await worker.beat();
      worker.slots.clear();
      for (const attempt of attempts.filter(({ id }) => verdicts[id.fence])) {
        const { job, id } = attempt;
        if (job.returnable === attempt) {
          [job.holder, job.returnable] = [attempt, undefined];
          job.losses--;
          job.move('RUNNING');
        }
        const isOver = attempt.reportedBy && !attempt.memberOn(worker).isLost ? 'finished' : 'superseded';
        expect(verdicts[id.fence]).toMatch(job.mayWrite(attempt) ? /run|cancelled|timed_out/ : isOver);
        if (verdicts[id.fence] !== 'finished') worker.slots.add(id.fence);
        // It stays among the members that write: a zombie takes its time to stop.
        if (!job.mayWrite(attempt)) worker.running.delete(id.fence);
      }
      const waiting = attempts.filter((each) => each.job.mayWrite(each) && !verdicts[each.id.fence]);
      const members = waiting.flatMap((attempt) => attempt.memberOn(worker) ?? []);
      expect(new Set(assignments)).toEqual(new Set(members.map(({ id }) => id)));
      for (const member of members) {
        worker.slots.add(member.id.fence);
        await claim(member);
      }
    },
    async write(a, b) {
      const members = attempts.flatMap((attempt) => attempt.members);
      const member = recent(
        members.filter((each) => each.claimed && each.attempt.reportedBy !== each),
        a,
      );
      if (!member) return;
      const { attempt, worker, id } = member;
      const { job } = attempt;
      const allowed = job.mayWrite(attempt);
      // Rank 0 does the rest only while a script runs, which takes all members.
      const leads = id.rank === 0 && attempt.members.every(({ claimed }) => claimed);
      const leadersKinds = leads ? ['checkpoint', 'completed', 'lost'] : [];
      const kind = pick(['log', 'log', ...leadersKinds, pick(['failed', 'drained'], a >> 2)], b);
      if (kind === 'log') {
        const line = `${id.fence} ${id.rank} ${member.lines}`;
        const { accepted } = await appendLog(deps, { ...id, first: member.lines, lines: 1 }, `o ${line}\n`);
        expect(accepted === member.lines + 1).toBe(allowed);
        if (allowed) member.lines = accepted;
        if (allowed) job.log.push(line);
        return;
      }
      const checkpoint = leads ? checkpointNumbered(id, ++attempt.checkpoints) : null;
      const { status } = await (kind === 'checkpoint'
        ? worker.commit(id, checkpoint)
        : worker.finish(id, OUTCOMES[kind], checkpoint));
      expect(status === 'done').toBe(allowed);
      if (!allowed) return;
      if (checkpoint) [job.checkpoint, job.losses] = [checkpoint.id, 0];
      if (kind === 'checkpoint') return;
      attempt.reportedBy = member;
      attempt.freeSlots();
      if (kind === 'lost' && attempt.members[1]) attempt.members[1].isLost = true;
      rig.sent.push({ queue: 'result', attempt: id });
      if (hasEnded(job.state)) job.holder = undefined;
      else job.recorded = kind;
    },
    async expire(a, b) {
      const [job, kind] = [pick(jobs, a), pick(['lease', 'lease', 'run', 'review', 'upload'], b)];
      // The sweep also settles an outcome that has waited for a second, which would make the test depend on time.
      for (const other of jobs)
        await rig.redis.zadd('baton:deadlines:lease', 'XX', Date.now() + 1e7, other.id);
      await (kind === 'lease'
        ? rig.expireLease(job.id, a % (job.holder?.members.length ?? 1))
        : rig.expire(kind, job.id));
      await Promise.all([recoverStale(deps), expireUploads(deps)]);
      if (kind === 'lease') job.lose();
      if (kind === 'run' && job.state === 'RUNNING' && !job.recorded) job.stop('FAILED');
      if (kind === 'review' && job.state === 'PENDING_REVIEW') {
        for (const { worker } of job.holder.awaitingReview) job.unreviewedBy.add(worker.id);
        job.reject(job.holder.awaitingReview);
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
      const waiting = job.state === 'PENDING_REVIEW' ? job.holder.awaitingReview : [];
      // An admin decides for all, and a worker's token for its own.
      const tokenId = a % 2 ? waiting[0]?.worker.profile.joined_with : undefined;
      const caller = tokenId && { role: 'worker', name: tokenId, tokenId };
      const { status } = await rig.call(`POST /jobs/{id}/${b % 3 ? 'approve' : 'reject'}`, {
        id: job.id,
        caller,
      });
      expect(status).toBe(waiting.length > 0 ? 202 : 409);
      if (status !== 202) return;
      const decided = tokenId ? waiting.slice(0, 1) : waiting;
      if (b % 3 === 0) return job.reject(decided);
      for (const member of decided) member.awaitsReview = false;
      if (job.holder.awaitingReview.length === 0) job.move('RUNNING');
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

  try {
    await actions.submit(1);
    for (const [name, a, b] of steps) {
      if (name !== 'submit' || jobs.length < 4) await actions[name](a, b);
      const seen = await Promise.all(jobs.map(({ id }) => rig.job(id)));
      expect(seen.map((job) => [job.state, job.epoch ?? 0, job.checkpoint_key, job.log_lines])).toEqual(
        jobs.map((job) => [job.state, job.epoch, job.checkpoint, job.log.length]),
      );
      const booked = await Promise.all(workers.map(({ id }) => rig.redis.hkeys(`baton:worker:${id}:slots`)));
      expect(booked.map((fences) => new Set(fences))).toEqual(workers.map(({ slots }) => slots));
      const running = jobs.filter(({ state }) => state === 'RUNNING' || state === 'PENDING_REVIEW');
      const nodes = running.reduce((sum, { holder }) => sum + holder.members.length, 0);
      expect((await rig.redis.hget('baton:usage', '')) ?? '0 0 0 ').toMatch(
        new RegExp(`^${running.length} 0 ${nodes} `),
      );
      for (const { members, outcome } of seen.flatMap((job) => job.attempts))
        endings.add(`${members.length} ${outcome}`);
    }
    for (const job of jobs) {
      const { text } = await rig.call('GET /jobs/{id}/logs', { id: job.id, query: { follow: 'false' } });
      expect(text.split('\n').slice(0, -1)).toEqual(job.log.map((line) => expect.stringContaining(line)));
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
    claimAll: 2,
    heartbeat: 4,
    write: 6,
    expire: 5,
    cancel: 1,
    retry: 3,
    review: 2,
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
  for (const outcome of ['completed', 'failed', 'drained', 'lost', 'rejected', 'cancelled', 'timed_out'])
    expect(endings).toContain(`2 ${outcome}`);
});
