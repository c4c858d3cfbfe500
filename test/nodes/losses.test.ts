// What becomes of an attempt when one of its members goes away, with real workers on loopback.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { USUAL_HEARTBEAT } from '../support/baton.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import { outcomesOf, ownCluster, savedBy, untilSaved, workerOfRank } from './support.js';

/** The first attempt commits step 1, writes step 2 on rank 0 alone, and then waits. The next says what it got. */
const HALF_WAY = `
if EPOCH > 1:
    save("result.json", [load(f"shard-{rank}.json") for rank in (0, 1)] + [NODES])
    sys.exit()
save(f"shard-{RANK}.json", 1)
save(f"vocabulary-{RANK}.json", RANK)
commit()
if RANK == 0:
    save("shard-0.json", 2)
    commit()
    print("waiting in process", os.getpid())
    barrier()
    print("resumed")
peers[0].recv(1) or sys.exit("Connection closed by peer")`;

describe('a lost member', () => {
  it.each([0, 1])(
    'of rank %i ends the attempt for all, and the job goes on with a third worker',
    async (rank) => {
      const cluster = await ownCluster({ workers: 3 });
      const id = await cluster.submit(ranksJob(HALF_WAY));
      await Promise.all([cluster.untilLog(id, 'waiting in'), untilSaved(cluster, id, 'shard-1.json', 1)]);
      const [victim, survivor] = await Promise.all(
        [rank, 1 - rank].map((each) => workerOfRank(cluster, id, each)),
      );
      await victim?.kill();

      const job = await cluster.untilJob(id, 'COMPLETED');
      expect(outcomesOf(job)).toEqual(['lost', 'completed']);
      expect(job.attempts[0]?.reason).toContain(`node ${rank} (${victim?.id})`);
      expect(job.attempts[1]?.members.map(({ worker_id }) => worker_id)).toContain(survivor?.id);
      expect(job).toMatchObject({ result: [1, 1, 2], fenced_writes: 0 });
      expect(await cluster.logs(id)).toContain('Reused');
      expect(existsSync(join(survivor?.workDir ?? '', 'kept'))).toBe(false);
    },
  );

  it.each([0, 1])(
    'of rank %i that was only frozen changes nothing, and an elastic job goes on alone',
    async (rank) => {
      const cluster = await ownCluster({
        workers: 2,
        env: { ...USUAL_HEARTBEAT, BATON_MIN_LEASE_SECONDS: '4' },
      });
      const id = await cluster.submit(ranksJob(HALF_WAY, { min_nodes: 1 }));
      await Promise.all([cluster.untilLog(id, 'waiting in'), untilSaved(cluster, id, 'shard-1.json', 1)]);
      const frozen = await workerOfRank(cluster, id, rank);
      frozen.freeze();
      const job = await cluster.untilJob(id, 'COMPLETED');
      expect(job.result).toEqual([1, 1, 1]);

      frozen.thaw();
      await frozen.untilOutput(/attempt abandoned/);
      const { attempts, checkpoint, result } = await cluster.untilJob(id, (now) => now.fenced_writes > 0);
      expect({ checkpoint, result }).toEqual({ checkpoint: job.checkpoint, result: job.result });
      expect(attempts.map(({ outcome }) => outcome)).toEqual(['lost', 'completed']);
    },
  );
});

describe('a drained member', () => {
  const training = (before: string, afterStep: string, request?: JobRequest) =>
    ranksJob(
      `
step = load(f"shard-{RANK}.json", 0)
if EPOCH > 1:
    save("result.json", [step, load(f"shard-{1 - RANK}.json")])
    sys.exit()
${before}
while True:
    barrier()
    step += 1
    time.sleep(0.05)
    print("step", step)
${afterStep}`,
      request,
    );
  const WAYS: [string, number, JobRequest, boolean][] = [
    [
      'with a handler for SIGTERM',
      1,
      training(
        'stop = []\nsignal.signal(signal.SIGTERM, lambda *_: stop.append(1))',
        '    if barrier(bool(stop)):\n        time.sleep(RANK / 2)\n        save(f"shard-{RANK}.json", step)\n        sys.exit()',
      ),
      true,
    ],
    [
      'that commits when rank 0 sees BATON_SAVE_FILE',
      0,
      training(
        '',
        '    if barrier(RANK == 0 and os.path.exists(os.environ["BATON_SAVE_FILE"])):\n        save(f"shard-{RANK}.json", step)\n        commit()',
        { checkpoint_mode: 'explicit' },
      ),
      true,
    ],
    [
      'that saves now and then',
      1,
      training('', '    if step % 60 == 0:\n        save(f"shard-{RANK}.json", step)'),
      false,
    ],
  ];

  it.each(WAYS)('hands off all ranks of a script %s', async (_, rank, request, losesNothing) => {
    const cluster = await ownCluster({ workers: 3, env: { BATON_DRAIN_SECONDS: '60' } });
    const id = await cluster.submit(request);
    await cluster.untilLog(id, 'step 3');
    const drained = await workerOfRank(cluster, id, rank);
    expect((await drained.terminate()).code).toBe(0);

    const job = await cluster.untilJob(id, 'COMPLETED');
    expect(outcomesOf(job)).toEqual(['drained', 'completed']);
    expect(job.attempts[0]?.reason).toBe(
      `${rank ? `on node 1 (${drained.id}), ` : ''}its worker handed it off`,
    );
    const steps = [...(await cluster.logs(id)).matchAll(/step (\d+)/g)].map(([, step]) => Number(step));
    const last = Math.max(...steps);
    const saved = losesNothing ? last : last - (last % 60);
    expect(saved).toBeGreaterThan(0);
    expect(job.result).toEqual([saved, saved]);
  });

  it('keeps the checkpoint before if only one rank saves on SIGTERM', async () => {
    const cluster = await ownCluster({ workers: 3 });
    const handler = 'lambda *_: (RANK == 0 and save("shard-0.json", 2), sys.exit())';
    const id = await cluster.submit(
      training(`save(f"shard-{RANK}.json", 1)\nsignal.signal(signal.SIGTERM, ${handler})\nforever()`, ''),
    );
    await untilSaved(cluster, id, 'shard-1.json', 1);
    await (await workerOfRank(cluster, id, 1)).terminate();
    expect((await cluster.untilJob(id, 'COMPLETED')).result).toEqual([1, 1]);
    expect(await cluster.logs(id)).toMatch(/not kept on any node: node 1/);
  });
});

it('a loss of Redis restarts nothing, and the rounds go on', async () => {
  const cluster = await ownCluster({ workers: 2, store: 's3' });
  const [afterLoss, end] = [new Gate(), new Gate()];
  const id = await cluster.submit(
    ranksJob(`
for step in (1, 2):
    save(f"shard-{RANK}.json", step)
    commit()
    print("step", step)
    ${afterLoss.wait}
${end.wait}`),
  );
  await untilSaved(cluster, id, 'shard-1.json', 1);
  await cluster.redis.restart({ wipe: true });
  afterLoss.open();
  await untilSaved(cluster, id, 'shard-1.json', 2);
  end.open();
  const job = await until(() => cluster.untilJob(id, 'COMPLETED'), 'the end');
  expect(outcomesOf(job)).toEqual(['completed']);
  expect(await savedBy(cluster, id)).toEqual({ 'shard-0.json': 2, 'shard-1.json': 2 });
  expect((await cluster.logs(id)).match(/step \d/g)?.sort()).toEqual([
    'step 1',
    'step 1',
    'step 2',
    'step 2',
  ]);
});
