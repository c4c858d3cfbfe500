// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../../support/access.js';
import { errorOf } from '../../support/api.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { until } from '../../support/until.js';
import { PRELUDE, submitProject } from './helpers.js';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_SWEEP_SECONDS: '0.5' } });
});
afterAll(() => cluster?.stop());

function objectsOf(id: string): string[] {
  const all = readdirSync(fileURLToPath(cluster.storeUrl), { recursive: true, encoding: 'utf8' });
  return all.filter((path) => path.includes(`${id}/`) && /\.(zip|json|gz)/.test(path));
}

test('new code goes on from the save, though the first job is purged before it starts', async () => {
  const oldProject = {
    'train.py': `${PRELUDE}\nopen("model.pt", "w").write("trained"); open("notes.txt", "w").write("by the script"); commit(); hold()`,
    'settings.py': 'LR = 1',
    'removed.py': '',
    'model.pt': 'untrained',
  };
  const first = await submitProject(cluster, oldProject, '--output-dir', '.', '--name', 'first: try');
  const { checkpoint_key } = await cluster.untilJob(first, ({ checkpoint }) => checkpoint);
  const newProject = {
    'train.py': `${PRELUDE}\nimport settings\nprint("went on", again, settings.LR, load(sys.argv[1]), load("notes.txt"))`,
    'settings.py': 'LR = 2',
    'model.pt': 'untrained',
    'notes.txt': 'by the user',
  };
  const flags = ['--resume-from', 'first: try', '--resume-args', '${latest:*.pt}', '--label', 'gpu=big'];
  const second = await submitProject(cluster, newProject, ...flags);

  await cluster.ok('DELETE', `/jobs/${first}`);
  await until(() => cluster.ok('POST', `/jobs/${first}/purge`), 'the purge');
  await until(() => !objectsOf(first).some((path) => path.includes('/logs/')), 'the sweep of the purged job');
  await cluster.startWorker({ args: ['--label', 'gpu=big'] });

  expect(await cluster.untilJob(second, 'COMPLETED')).toMatchObject({
    attempts: [{ resumed_from: `${first}:${checkpoint_key}`, resume: 'loaded' }],
  });
  expect(await cluster.logs(second)).toContain("went on True 2 b'trained' b'by the user'");
  await until(
    () => !objectsOf(first).some((path) => path.includes('/checkpoints/')),
    'the old checkpoint to go',
  );
  const artifact = await cluster.artifact(second);
  expect(String(artifact['model.pt'])).toBe('trained');
  expect(artifact).not.toHaveProperty(['removed.py']);
});

test('a completed auto_resume job leaves nothing to resume from, and the next job says so', async () => {
  const files = {
    'train.py':
      'import os; os.makedirs("_baton/.call-1", exist_ok=True); open("_baton/.call-1/x", "w"); open("done", "w")',
  };
  const first = await submitProject(cluster, files, '--auto-resume');
  await cluster.untilJob(first, 'COMPLETED');
  expect(Object.keys(await cluster.artifact(first)).sort()).toEqual(['done', 'train.py']);
  const { warnings } = await cluster.untilJob(
    await submitProject(cluster, files, '--resume-from', first),
    'COMPLETED',
  );
  expect(warnings).toContainEqual(expect.stringContaining(`nothing to resume from in ${first}:`));
});

test("an unknown job or checkpoint, another user's job, and a job with no save are refused", async () => {
  const [owner, other] = await Promise.all([withNewToken(cluster, 'owner'), withNewToken(cluster, 'other')]);
  const [saved, empty] = await owner.submitBatch([
    { training_script: `${PRELUDE}save("model.pt")` },
    { training_script: 'pass' },
  ]);
  for (const id of [saved, empty]) await cluster.untilJob(id, 'COMPLETED');
  const refusal = async (user: typeof owner, resume_from: string) => {
    const body = JSON.stringify({ training_script: 'pass', resume_from });
    const { status, message } = await errorOf(user.fetch('/jobs', { method: 'POST', body }));
    return `${status} ${message}`;
  };
  expect(await refusal(owner, 'a0000000000000')).toMatch(/^400 .*unknown job/);
  expect(await refusal(owner, `${saved}:../1`)).toMatch(/^400 .*unknown checkpoint/);
  expect(await refusal(other, saved)).toMatch(/^400 .*unknown job/);
  expect(await refusal(owner, empty)).toMatch(/^400 .*saved nothing/);
});
