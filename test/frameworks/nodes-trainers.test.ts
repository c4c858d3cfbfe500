// The Trainer and Lightning on two nodes. There is no sandbox, so each node's folder has another path.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { USUAL_HEARTBEAT } from '../support/baton.js';
import { canMakeNetworks } from '../support/networks.js';
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.js';
import { hasPrivateNetwork } from './private-network.js';
import {
  differenceFrom,
  everyTenthStep,
  expectExactSeries,
  longRunTest,
  project,
  python,
  runThroughFaults,
  STEPS,
  stepsByAttempt,
  submit,
  undisturbedWeights,
  untilCompleted,
  untilTrained,
  workersOf,
} from './trainings.js';
import { FAULTS } from './weights.js';

const OWN_SAVES = ['--nodes', '2', '--output-dir', '.'];
const AUTO_RESUME = ['--nodes', '2', '--auto-resume'];
const TRAINER = ['torchrun', 'trainer.py'];
const LIGHTNING = ['python', 'fit_lightning.py', 'lightning'];
const TRAINER_ON_ONE_NODE = ['torchrun', '--standalone', '--nproc-per-node', '2', 'trainer.py'];

describe.runIf(hasPrivateNetwork() && canMakeNetworks())('on several nodes', () => {
  let cluster: NodeCluster;
  beforeAll(async () => {
    cluster = await startNodeCluster({ workers: 3, env: { ...USUAL_HEARTBEAT, BATON_PYTHON: python } });
  });
  afterAll(() => cluster?.stop());

  const references = new Map<string, Promise<Buffer>>();

  /** `onOneNode` starts as many processes as the job has in all. */
  async function expectExactResume(command: string[], options: string[], onOneNode: string[], tolerance = 0) {
    const reference = references.get(String(onOneNode)) ?? undisturbedWeights(onOneNode);
    references.set(String(onOneNode), reference);
    const [weights, run] = await Promise.all([
      reference,
      runThroughFaults(cluster, command, project(), options),
    ]);
    if (options === AUTO_RESUME) expect(run.repeated, run.log).toEqual(Array(FAULTS).fill(0));
    expect(differenceFrom(weights, run.artifact)).toBeLessThanOrEqual(tolerance);
    return run;
  }

  function savesIn(artifact: Record<string, Buffer>): string[] {
    return [...new Set(Object.keys(artifact).flatMap((path) => /checkpoint-\d+/.exec(path) ?? []))];
  }

  test('a Trainer under auto_resume, which also saves by itself', async () => {
    await expectExactResume([...TRAINER, 'saves'], AUTO_RESUME, TRAINER_ON_ONE_NODE);
  });

  longRunTest('a Trainer with only its own saves, of which it keeps two', async () => {
    const { artifact } = await expectExactResume([...TRAINER, 'saves'], OWN_SAVES, TRAINER_ON_ONE_NODE);
    expect(savesIn(artifact)).toHaveLength(2);
    expect(artifact).toHaveProperty([`out/checkpoint-${STEPS}/rng_state_1.pth`]);
  });

  longRunTest('a Trainer with save_on_each_node', async () => {
    await expectExactResume([...TRAINER, 'saves-on-each-node'], AUTO_RESUME, TRAINER_ON_ONE_NODE);
  });

  test('Lightning under auto_resume, with no launcher', async () => {
    const { id } = await expectExactResume([...LIGHTNING, '1'], AUTO_RESUME, [...LIGHTNING, '2']);
    for (const [step, value] of await expectExactSeries(cluster, id, 'eighths', everyTenthStep(9)))
      expect(value).toBe(step / 8);
  });

  longRunTest('Lightning under torchrun, with only its own saves', async () => {
    const command = ['torchrun', ...LIGHTNING.slice(1), '1', 'saves'];
    await expectExactResume(command, OWN_SAVES, [...LIGHTNING, '2', 'saves']);
  });

  longRunTest('Lightning with two processes on each node', async () => {
    // In its first step after a start, DDP adds up the gradients of more than two ranks in another order.
    await expectExactResume([...LIGHTNING, '2'], AUTO_RESUME, [...LIGHTNING, '4'], 1e-6);
  });

  longRunTest('auto_resume where rank 0 is not on node 0', async () => {
    // A c10d rendezvous gives the ranks in the order of the addresses. As text, that of node 1 now comes first.
    const line = `[ "$BATON_NODE_RANK" = 0 ] && export PET_LOCAL_ADDR=::ffff:$PET_LOCAL_ADDR
      exec torchrun --rdzv-backend c10d --rdzv-endpoint $MASTER_ADDR:$MASTER_PORT --rdzv-conf is_host=$((BATON_NODE_RANK == 0)) trainer.py saves`;
    await expectExactResume(['bash', '-c', line], AUTO_RESUME, TRAINER_ON_ONE_NODE);
  });

  longRunTest.each([
    ['a Trainer', [...TRAINER, 'scales']],
    ['Lightning', [...LIGHTNING, '1']],
  ])(
    '%s goes on with one node, and then with two, and is told that this is not exact',
    async (_, command) => {
      const options = [...AUTO_RESUME, '--min-nodes', '1', '-e', 'FAULTS=2'];
      const id = await submit(cluster, command, project(), options);
      const [[lost = '', alone = ''] = []] = workersOf(await untilTrained(cluster, id, 0, 5));
      const idle = ['w1', 'w2', 'w3'].find((worker) => worker !== lost && worker !== alone) ?? '';
      await cluster.worker(idle).terminate();
      await cluster.worker(lost).kill();
      await untilTrained(cluster, id, 1, 5);
      await Promise.all([lost, idle].map((worker) => cluster.worker(worker).restart()));
      await cluster.worker(alone).terminate();
      await cluster.worker(alone).restart();

      const { job, log } = await untilCompleted(cluster, id);
      expect(workersOf(job).map(({ length }) => length)).toEqual([2, 1, 2]);
      expect(
        job.attempts.map(({ resume }) => resume),
        log,
      ).toEqual([null, 'loaded', 'loaded']);
      expect(log).toMatch(/processes has changed from 2 to 1.*processes has changed from 1 to 2/s);
      expect((await stepsByAttempt(cluster, id)).at(-1)?.at(-1)).toBe(STEPS);
    },
  );

  longRunTest('a Trainer that is started without torchrun is told that the nodes train apart', async () => {
    const id = await submit(cluster, ['python', 'trainer.py'], project(), [...AUTO_RESUME, '-e', 'FAULTS=0']);
    const { job } = await untilCompleted(cluster, id);
    expect(job.warnings).toContainEqual(expect.stringContaining('takes in only 1 of the 2 nodes'));
  });

  longRunTest('a save that fails on node 1 is one warning, and training goes on', async () => {
    // The random state alone is larger than 4 KiB.
    const line = `[ "$BATON_NODE_RANK" = 0 ] || ulimit -f 4; exec ${LIGHTNING.join(' ')} 1`;
    const id = await submit(cluster, ['bash', '-c', line], project(), [...AUTO_RESUME, '-e', 'FAULTS=0']);
    const { job } = await untilCompleted(cluster, id);
    expect(job.warnings).toEqual([expect.stringContaining('could not save: on node 1, OSError')]);
  });
});
