import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { assertCountIsExact, textsOf } from './counting.js';
import { inflict, NETWORK_FAULTS, OUTAGES, WIPES, WORKER_FAULTS } from './faults.js';
import type { Random } from './random.js';
import { Rig } from './rig.js';
import { PATIENCE_SECONDS, type Scenario } from './scenario.js';
import {
  assertRestoresWereSound,
  assertWeights,
  type WeightsPlan,
  weightsPlan,
  withWeightsModule,
} from './weights.js';

const SCRIPT = withWeightsModule(readFileSync(new URL('ranks.py', import.meta.url), 'utf8'));
const SIZES = [
  { nodes: 2 },
  { nodes: 2 },
  { nodes: 3 },
  { nodes: 3, min_nodes: 2 },
  { nodes: 2, min_nodes: 1 },
];

function requestOf(
  rig: Rig,
  steps: number,
  explicit: boolean,
  weights: WeightsPlan,
  random: Random,
): JobRequest {
  return {
    training_script: SCRIPT,
    training_config_json: {
      steps,
      explicit,
      weights,
      handler: random.chance(0.5),
      numbered: random.chance(0.5),
    },
    checkpoint_mode: explicit ? 'explicit' : 'auto',
    checkpoint_interval_seconds: 0.5,
    env: rig.marker,
    ...random.pick(SIZES),
  };
}

/** The newest save among these files has a shard of the same step from each of the nodes that made it. Gives their number. */
function assertOneStep(files: Record<string, Buffer>, checkpoint: string): number {
  const small = Object.entries(files).filter(([path]) => path.endsWith('.json'));
  const texts = Object.fromEntries(small.map(([path, bytes]) => [path, String(bytes)]));
  const why = `${checkpoint} is no whole save: ${JSON.stringify(texts)}`;
  const numbers = Object.keys(texts).flatMap((path) => /^checkpoint-(\d+)\//.exec(path)?.[1] ?? []);
  const folder = numbers.length > 0 ? `checkpoint-${Math.max(...numbers.map(Number))}/` : '';
  const read = (name: string) => JSON.parse(texts[folder + name] || assert.fail(why));
  const { step, nodes } = read('shard-0.json');
  for (let rank = 1; rank < nodes; rank++) assert.equal(read(`shard-${rank}.json`).step, step, why);
  assert.deepEqual(read('rng.json'), { rank: 0, step }, why);
  return nodes;
}

/** The script checks those that are restored. This also checks the others, as far as outages let it see them. */
async function checkCheckpoints({ cluster }: Rig, id: string, ended: AbortSignal): Promise<void> {
  for (const checked = new Set<string>(); !ended.aborted; await sleep(400)) {
    for (const checkpoint of await cluster.checkpoints(id).catch(() => [])) {
      if (!checkpoint.resumable || checked.has(checkpoint.id)) continue;
      const files = await cluster.artifact(id, checkpoint.id).catch(() => null);
      if (!files) continue;
      if (Object.keys(files).join() !== 'train.log') assertOneStep(files, `${checkpoint.id} of ${id}`);
      checked.add(checkpoint.id);
    }
  }
}

/** Gives the completed job, and a check of its artifact for when the faults are over. */
export async function runOnNodes(rig: Rig, explicit: boolean, random: Random, extra: JobRequest = {}) {
  const [steps, plan] = [random.whole(10, 80), weightsPlan(random, random.chance(0.7))];
  const handle = await rig.client.submit({ ...requestOf(rig, steps, explicit, plan, random), ...extra });
  const ended = new AbortController();
  const [job] = await Promise.all([
    handle.wait({ timeoutSeconds: PATIENCE_SECONDS }).finally(() => ended.abort()),
    checkCheckpoints(rig, handle.id, ended.signal),
  ]);
  assertRestoresWereSound(rig, await textsOf(handle), job.job_id);
  assertCountIsExact(job, steps);
  const checkArtifact = async () => {
    const [files, what] = [await rig.cluster.artifact(job.job_id), `the artifact of ${job.job_id}`];
    await assertWeights(files, { plan, step: steps, nodes: assertOneStep(files, what) }, what);
  };
  return { job, checkArtifact };
}

/** Jobs on several nodes, while workers are lost, drained and cut off, and Redis is killed and wiped. */
export const nodes: Scenario = async ({ rig, random, over }) => {
  const finished: Awaited<ReturnType<typeof runOnNodes>>[] = [];
  const lane = async (mode: 'auto' | 'explicit') => {
    for (let number = 0; !over.aborted; number++) {
      const run = await runOnNodes(rig, mode === 'explicit', random.fork(`${mode} ${number}`));
      rig.count(`several nodes, ${mode}`, [run.job]);
      finished.push(run);
    }
  };
  const schedules = [
    {
      faults: { ...WORKER_FAULTS, ...(rig.isApart && NETWORK_FAULTS) },
      nodes: rig.nodes,
      longestCalmMs: 6000,
    },
    { faults: { ...OUTAGES, ...WIPES }, nodes: [], longestCalmMs: 12_000 },
  ];
  await Promise.all([
    ...schedules.map((schedule, index) => inflict(rig, random.fork(`faults ${index}`), schedule, over)),
    lane('auto'),
    lane('explicit'),
  ]);

  await rig.assertAtRest();
  for (const { job, checkArtifact } of finished) {
    const now = await rig.client.job(job.job_id).wait({ timeoutSeconds: PATIENCE_SECONDS });
    assert.deepEqual([now.state, now.result], ['COMPLETED', job.result]);
    await checkArtifact();
  }
};

/** The same with joined workers in networks of their own, whose links to each other are cut as well. */
export const nodesApart: Scenario = Object.assign(nodes.bind(null), { startRig: () => Rig.start(true) });
