// How the members of an attempt start and end together, with real workers on loopback.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import { scratchIn } from '../support/worker-machines.js';
import { outcomesOf, savedBy } from './support.js';

describe.concurrent('two members', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster({ workers: 2, env: { BATON_SLOTS: '12' } });
  });
  afterAll(async () => {
    for (const { workDir } of cluster.workerProcesses) {
      await until(() => scratchIn(workDir).length === 0, 'the work folders to be empty');
      expect(existsSync(join(workDir, 'kept'))).toBe(false);
    }
    await cluster.stop();
  });

  it('get the variables of their places, and none that is the launcher’s', async () => {
    const id = await cluster.submit(ranksJob(`save(f"env-{RANK}.json", dict(os.environ))`));
    await cluster.untilJob(id, 'COMPLETED');
    const saved = (await savedBy(cluster, id)) as Record<string, Record<string, string>>;
    for (const rank of ['0', '1']) {
      const env = saved[`env-${rank}.json`];
      expect(env).toMatchObject({
        ...{ BATON_NODES: '2', PET_NNODES: '2', BATON_NODE_ADDRESSES: '127.0.0.1,127.0.0.1' },
        ...{ BATON_NODE_RANK: rank, PET_NODE_RANK: rank, NODE_RANK: rank },
        PET_MASTER_PORT: saved['env-0.json']?.MASTER_PORT,
      });
      expect(['RANK', 'LOCAL_RANK', 'WORLD_SIZE'].filter((name) => name in (env ?? {}))).toEqual([]);
    }
  });

  it('set up at once, and no script starts before both are ready', async () => {
    const [began, slow] = [new Gate(), new Gate()];
    const id = await cluster.submit({
      nodes: 2,
      setup_command: `if [ $BATON_NODE_RANK = 0 ]; then touch ${began.path}; echo ready; else
        until [ -e ${began.path} -a -e ${slow.path} ]; do sleep 0.02; done; fi`,
      training_script: `import os; assert os.path.exists("${slow.path}")`,
    });
    await cluster.untilLog(id, 'ready');
    await cluster.untilJob(await cluster.submit({ nodes: 2, training_script: 'pass' }), 'COMPLETED');
    slow.open();
    expect(outcomesOf(await cluster.untilJob(id))).toEqual(['completed']);
  });

  it('complete only when the last has exited, with the result of rank 0', async () => {
    const gate = new Gate();
    const id = await cluster.submit(
      ranksJob(`
save("result.json", {"of": RANK})
if RANK == 1:
    time.sleep(0.5)
    save("late.json", 1)
    ${gate.wait}`),
    );
    await until(
      async () => (await savedBy(cluster, id))['late.json'],
      'a checkpoint after rank 0 has exited',
    );
    expect((await cluster.job(id)).state).toBe('RUNNING');
    gate.open();
    expect((await cluster.untilJob(id, 'COMPLETED')).result).toEqual({ of: 0 });
  });

  it.each([0, 1])('fail with the error of rank %i, which failed first and exits last', async (rank) => {
    const id = await cluster.submit(
      ranksJob(`
import atexit
barrier()
save(f"left-{RANK}.json", RANK)
if RANK == ${rank}:
    atexit.register(lambda: (peers[0].close(), time.sleep(0.3)))
    raise ValueError("the loss is NaN")
barrier()`),
    );
    const job = await cluster.untilJob(id, 'FAILED');
    expect(job).toMatchObject({ error_code: 'script_failed', checkpoint: { resumable: false, files: 2 } });
    expect(job.error).toMatch(new RegExp(`^on node ${rank} \\(w\\d\\), [^]*ValueError: the loss is NaN`));
    expect(job.error).not.toContain('closed by peer');
  });

  it('name the cause even if its launcher has yet to exit', async () => {
    const id = await cluster.submit(
      ranksJob(`
if RANK == 1:
    print("[rank3]: ValueError: bad batch", file=sys.stderr)
    peers[0].close()
    forever()
barrier()`),
    );
    expect((await cluster.untilJob(id, 'FAILED')).error).toMatch(/^on node 1 .*ValueError: bad batch$/);
  });

  it('stop a rank that would wait for ever for one that failed', async () => {
    const id = await cluster.submit(ranksJob('sys.exit(3) if RANK == 1 else forever()'));
    expect(await cluster.untilJob(id, 'FAILED')).toMatchObject({
      exit_code: 3,
      error: expect.stringContaining('node 1'),
    });
  });

  it('fail although one has exited with 0', async () => {
    const id = await cluster.submit(ranksJob('if RANK == 1:\n    time.sleep(0.5)\n    sys.exit(4)'));
    expect((await cluster.untilJob(id, 'FAILED')).exit_code).toBe(4);
  });

  it('fail if the set-up of one does, and start no script', async () => {
    const id = await cluster.submit({
      nodes: 2,
      setup_command: '[ $BATON_NODE_RANK = 0 ]',
      training_script: 'print("ran")',
    });
    const job = await cluster.untilJob(id, 'FAILED');
    expect(job).toMatchObject({ error_code: 'setup_failed', error: expect.stringMatching(/^on node 1/) });
    expect(await cluster.logs(id)).not.toContain('ran\n');
  });

  it('fail if the command is missing on one', async () => {
    const id = await cluster.submit({
      nodes: 2,
      setup_command:
        'if [ $BATON_NODE_RANK = 0 ]; then printf "#!/bin/sh\\nexec sleep 600" > train; chmod +x train; fi',
      command: ['./train'],
    });
    expect((await cluster.untilJob(id, 'FAILED')).error).toMatch(/^on node 1/);
  });

  it('both get SIGTERM on a cancel, and what they leave is kept', async () => {
    const id = await cluster.submit(
      ranksJob(`
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(RANK / 2), save(f"last-{RANK}.json", RANK), sys.exit(1)))
barrier()
print("training")
forever()`),
    );
    await cluster.untilLog(id, /training.*training/s);
    await cluster.ok('DELETE', `/jobs/${id}`);
    await cluster.untilJob(id, (job) => job.checkpoint);
    expect(await savedBy(cluster, id)).toEqual({ 'last-0.json': 0, 'last-1.json': 1 });
  });

  it('stall only when both are silent, and both show their stacks', async () => {
    const id = await cluster.submit(
      ranksJob(
        `
for _ in range(30 if EPOCH == 1 else 0):
    barrier()
    time.sleep(0.2)
    if RANK == 1:
        print("step")
if EPOCH == 1:
    print("hanging")
    forever()`,
        { stall_timeout_seconds: 4 },
      ),
    );
    expect(outcomesOf(await cluster.untilJob(id, 'COMPLETED'))).toEqual(['timed_out', 'completed']);
    const log = await cluster.logs(id);
    for (const rank of [0, 1]) expect(log).toMatch(new RegExp(`hanging[^]*\\[node ${rank}\\].*forever`));
  });
});
