import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { layout } from '../../../shared/storage/layout.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { scratchIn } from '../../support/worker-machines.js';

const clusters: Cluster[] = [];
afterAll(() => Promise.all(clusters.map((cluster) => cluster.stop())));

/** A script finishes while a file stands where its checkpoints should go, so that the store refuses them. */
async function finishedButRefused(env: NodeJS.ProcessEnv = {}) {
  const cluster = await startCluster({ env });
  clusters.push(cluster);
  const gate = new Gate();
  const id = await cluster.submit({
    training_script: `${gate.wait}\nopen("output/model", "w").write("the only copy")`,
    max_worker_losses: 0,
  });
  const obstacle = join(fileURLToPath(cluster.storeUrl), layout.checkpointsOf(id)).replace(/\/$/, '');
  mkdirSync(dirname(obstacle), { recursive: true });
  writeFileSync(obstacle, '');
  gate.open();
  const untilWaiting = () => cluster.untilJob(id, (job) => job.checkpoint_problem?.includes('waits on w1'));
  return { cluster, id, obstacle, untilWaiting, workDir: cluster.worker('w1').workDir };
}

function keptModel(workDir: string): string {
  const [attempt = ''] = readdirSync(join(workDir, 'kept'));
  return readFileSync(join(workDir, 'kept', attempt, 'job/output/model'), 'utf8');
}

test.concurrent('finished output waits while the store refuses, and leaves the worker once stored', async () => {
  const { cluster, id, obstacle, untilWaiting, workDir } = await finishedButRefused();
  expect((await untilWaiting()).state).toBe('RUNNING');
  rmSync(obstacle);
  expect((await cluster.untilJob(id, 'COMPLETED')).attempts).toHaveLength(1);
  expect(String((await cluster.artifact(id)).model)).toBe('the only copy');
  await until(() => scratchIn(workDir).length === 0, 'the clean-up');
  expect(existsSync(join(workDir, 'kept'))).toBe(false);
});

test.concurrent('when the worker gives up, the files stay where the error says', async () => {
  const { cluster, id } = await finishedButRefused({ BATON_REFUSAL_WAIT_SECONDS: '0.5' });
  const { error, error_code } = await cluster.untilJob(id, 'FAILED');
  expect(error_code).toBe('checkpoint_failed');
  const [, folder = ''] = /It stays on w1, in (.*)/.exec(error ?? '') ?? [];
  await cluster.worker('w1').terminate();
  expect(readFileSync(join(folder, 'model'), 'utf8')).toBe('the only copy');
});

test.concurrent.each(['killed', 'drained', 'cancelled'])('it outlasts being %s', async (how) => {
  const { cluster, id, untilWaiting, workDir } = await finishedButRefused({ BATON_DRAIN_SECONDS: '2' });
  await untilWaiting();
  if (how === 'killed') await cluster.worker('w1').restart();
  else if (how === 'drained') await cluster.worker('w1').terminate();
  else await cluster.ok('DELETE', `/jobs/${id}`);
  expect(await until(() => keptModel(workDir), 'the kept output')).toBe('the only copy');
});
