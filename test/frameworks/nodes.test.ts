// Scripts with their own loop, on workers that have each a network and a disk of their own.
import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { USUAL_HEARTBEAT } from '../support/baton.js';
import { canMakeNetworks } from '../support/networks.js';
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.js';
import { until } from '../support/until.js';
import { hasPrivateNetwork } from './private-network.js';
import {
  differenceFrom,
  longRunTest,
  PATIENCE_MS,
  project,
  python,
  stepsByAttempt,
  submit,
  undisturbedWeights,
  untilCompleted,
  untilTrained,
  variableFlags,
  workersOf,
} from './trainings.js';

const TWO_NODES = ['--nodes', '2'];
const MANUAL = readFileSync(new URL('../../docs/launchers.md', import.meta.url), 'utf8');

/** The first block of code under this heading. */
function blockInManual(heading: string): string {
  return MANUAL.split(`\n## ${heading}\n`)[1]?.split(/^```\w*\n/m)[1] ?? '';
}

const ACCELERATE = `
import accelerate, torch
accelerator = accelerate.Accelerator(cpu=True)
print("gathered", accelerator.gather(torch.tensor([accelerator.process_index])).tolist())
accelerator.end_training()
`;
const JAX = `
from jax.experimental.multihost_utils import process_allgather
print("gathered", process_allgather(jax.numpy.array(jax.process_index())).tolist())
if os.environ.get("FAILING_RANK") == str(jax.process_index()):
    raise ValueError("this batch is bad")
process_allgather(jax.numpy.array(0))
`;

describe.runIf(hasPrivateNetwork() && canMakeNetworks())('on several nodes', () => {
  let cluster: NodeCluster;
  let weights: Buffer;
  const killed: string[] = [];
  beforeAll(async () => {
    [cluster, weights] = await Promise.all([
      // The sandbox is used where it works, as it is by default.
      startNodeCluster({
        workers: 3,
        env: { ...USUAL_HEARTBEAT, BATON_PYTHON: python, BATON_SANDBOX: undefined },
      }),
      undisturbedWeights(['torchrun', '--standalone', '--nproc-per-node', '2', 'train.py']),
    ]);
  });
  afterEach(restartKilled);
  afterAll(() => cluster?.stop());

  async function kill(worker = ''): Promise<void> {
    killed.push(worker);
    await cluster.worker(worker).kill();
  }

  async function restartKilled(): Promise<void> {
    await Promise.all(killed.splice(0).map((worker) => cluster.worker(worker).restart()));
  }

  async function errorOf(command: string[], folder: string, rank: number): Promise<string | undefined> {
    const id = await submit(cluster, command, folder, [...TWO_NODES, '-e', `FAILING_RANK=${rank}`]);
    const { error, attempts } = await cluster.untilJob(id, 'FAILED', PATIENCE_MS);
    expect(attempts).toHaveLength(1);
    expect(error).not.toMatch(/gloo/i);
    return error ?? undefined;
  }

  async function expectGathered(command: string[], script: string): Promise<void> {
    const id = await submit(cluster, command, project({ 'gather.py': script }), TWO_NODES);
    const { log } = await untilCompleted(cluster, id);
    for (const node of [0, 1]) expect(log).toContain(`[node ${node}] gathered [0, 1]`);
  }

  test('DDP goes on, on the survivor and a third worker, to the weights of an undisturbed run', async () => {
    const flags = [...TWO_NODES, ...variableFlags(TWO_NODES), '-e', 'FAULTS=1'];
    const run = cluster.spawn(['run', '.', ...flags, '--', 'torchrun', 'train.py'], { cwd: project() });
    const id = await until(
      async () => (await cluster.json<{ jobs: { job_id: string }[] }>('GET', '/jobs')).jobs[0]?.job_id,
      'the job',
    );
    const [[lost, survivor] = []] = workersOf(await untilTrained(cluster, id, 0, 1));
    await kill(lost);

    expect((await run.exited).code, run.output).toBe(0);
    const { job, artifact } = await untilCompleted(cluster, id);
    expect(job).toMatchObject({ warnings: [], attempts: [{ outcome: 'lost' }, { resume: 'loaded' }] });
    const third = ['w1', 'w2', 'w3'].find((worker) => worker !== lost && worker !== survivor);
    expect(workersOf(job)[1]?.toSorted()).toEqual([survivor, third].sort());
    expect((await stepsByAttempt(cluster, id))[1]?.[0]).toBeGreaterThan(1);
    expect(differenceFrom(weights, artifact)).toBe(0);
  });

  test('a sharded save is resumed on two nodes, on one, and on two again', async () => {
    const options = [...TWO_NODES, '--min-nodes', '1', '--max-worker-losses', '2', '-e', 'FAULTS=3'];
    const id = await submit(cluster, ['torchrun', 'sharded.py'], project(), options);
    await kill(workersOf(await untilTrained(cluster, id, 0, 1))[0]?.[1]);
    await kill(workersOf(await untilTrained(cluster, id, 1, 1))[1]?.[0]);
    const { worker_id: alone } = await untilTrained(cluster, id, 2, 1);
    await restartKilled();
    await cluster.worker(alone).terminate();
    killed.push(alone ?? '');

    const { job, log, artifact } = await untilCompleted(cluster, id);
    expect(workersOf(job).map(({ length }) => length)).toEqual([2, 2, 1, 2]);
    expect(
      job.attempts.map(({ resume }) => resume),
      log,
    ).toEqual([null, 'loaded', 'loaded', 'loaded']);
    expect(job.warnings).toEqual([]);
    // One rank adds up the same numbers in another order.
    expect(differenceFrom(weights, artifact)).toBeLessThan(1e-12);
    const saves = Object.keys(artifact).filter((path) => path.startsWith('step_'));
    expect(new Set(saves.map((path) => path.split('/')[0])).size, saves.join()).toBe(2);
  });

  test("the error is that of the rank that raised it, not the survivor's", async () => {
    expect(await errorOf(['torchrun', 'train.py'], project(), 1)).toMatch(
      /^on node 1 .*ValueError: this batch is bad/s,
    );
  });

  longRunTest('also if that is rank 0, and each node has two', async () => {
    const error = await errorOf(['torchrun', '--nproc-per-node', '2', 'train.py'], project(), 0);
    expect(error).toContain('ValueError: this batch is bad');
  });

  test("the manual's line for accelerate launch", async () => {
    const [, line = ''] = /-- (.*) train\.py/s.exec(blockInManual('accelerate')) ?? [];
    await expectGathered([...line.replace(/['\\]/g, '').split(/\s+/), 'gather.py'], ACCELERATE);
  });

  test("the manual's lines for JAX", async () => {
    await expectGathered(['python', 'gather.py'], blockInManual('JAX') + JAX);
  });

  longRunTest('with those, an error in JAX ends the job', async () => {
    const folder = project({ 'gather.py': blockInManual('JAX') + JAX });
    expect(await errorOf(['python', 'gather.py'], folder, 1)).toMatch(
      /^on node 1 .*ValueError: this batch is bad/s,
    );
  });
});
