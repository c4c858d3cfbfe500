import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import type { Store } from '../../../shared/storage/store.js';
import { SCRIPT_PRELUDE } from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import type { TestMinio } from '../../support/servers.js';
import { partialUploads } from '../../support/store-contract.js';
import { startProxy, type TcpProxy } from '../../support/tcp-proxy.js';
import { tempFolder } from '../../support/temp-folder.js';
import { bubblewrapWorks } from '../../support/test-node.js';
import { canHave, MINIO } from '../../support/tools.js';
import { until } from '../../support/until.js';

const patiently = { timeout: 60_000 };

/** A resumed attempt runs `resumed` and ends. The first runs `first` and stays. */
const twoActs = (first: string, resumed: string) => `${SCRIPT_PRELUDE}
if os.environ.get('BATON_RESUMED'):
${resumed.replace(/^/gm, '    ')}
    sys.exit()
${first}
print('first act over')
time.sleep(600)`;

describe.skipIf(!(await canHave(MINIO)))('checkpoints through S3, when the worker dies', () => {
  let cluster: Cluster;
  let store: Store;
  let proxy: TcpProxy;
  let minio: TestMinio;
  const gates = tempFolder();
  const release = (gate: string) => writeFileSync(join(gates, gate), '');
  const submit = (training_script: string, request: JobRequest = {}) =>
    cluster.submit({ training_script, env: { GATES: gates }, ...request });
  const startWorker = (env: NodeJS.ProcessEnv = {}) =>
    cluster.startWorker({ env: { AWS_ENDPOINT_URL: proxy.via(minio.endpoint), BATON_SLOTS: '8', ...env } });
  const killWorkers = () => Promise.all(cluster.workerProcesses.map((worker) => worker.kill()));

  beforeAll(async () => {
    cluster = await startCluster({ store: 's3', workers: 0, env: { BATON_SWEEP_SECONDS: '0.5' } });
    minio = cluster.minio as TestMinio;
    store = await openStore(minio.url, loadSettings({}), minio.env);
    proxy = await startProxy(minio.port);
  });
  afterAll(() => Promise.all([cluster.stop(), proxy.stop()]));

  describe('in the middle of saving', () => {
    const scripts = {
      unfinished: twoActs(
        `for name in 'abc': save(f'checkpoint-10/{name}', 10)\nwait_for('next')\nsave('checkpoint-20/a', 20)`,
        `print('found', os.listdir())`,
      ),
      rewritten: twoActs(
        `
for step in range(1, 250):
    with open('last.pt', 'wb', buffering=0) as file:
        for piece in range(3): file.write(bytes([step]) * 1000); time.sleep(0.2)
    time.sleep(0.3)`,
        `data = open('last.pt', 'rb').read()\nprint('found', len(data), len(set(data)))`,
      ),
      partners: twoActs(
        `for step in range(999): save('model.pt', step); time.sleep(0.3); save('optim.pt', step); time.sleep(2.5)`,
        `print('found', open('model.pt').read() == open('optim.pt').read())`,
      ),
      rotating: twoActs(
        `
for step in range(1, 9999):
    for name in 'ab': save(f'checkpoint-{step}/{name}', os.urandom(2 ** 20))
    shutil.rmtree(f'checkpoint-{step - 1}', ignore_errors=True)
    time.sleep(0.4)`,
        `print('found', [entry.stat().st_size for entry in os.scandir(os.environ['BATON_LATEST_CHECKPOINT'])])`,
      ),
      ordered: twoActs(
        `for step in (20, 30, 10): save(f'checkpoint-{step}/a', step); time.sleep(0.03)`,
        `print('found', sorted(os.listdir(), key=os.path.getmtime))`,
      ),
      links: twoActs(
        `save('3.ckpt', 3); os.symlink('3.ckpt', 'last.ckpt'); os.symlink(os.path.abspath('3.ckpt'), 'LATEST'); os.symlink(sys.executable, 'away')`,
        `print('found', open('last.ckpt').read(), open('LATEST').read(), os.path.islink('away'))`,
      ),
    };
    const ids: Record<string, string> = {};

    beforeAll(async () => {
      await startWorker();
      for (const [name, script] of Object.entries(scripts)) {
        ids[name] = await submit(script, { checkpoint_interval_seconds: 2 });
      }
      await cluster.untilJob(`${ids.unfinished}`, (job) => job.checkpoint);
      release('next');
      await cluster.untilJob(`${ids.unfinished}`, (job) => job.checkpoint_problem?.includes('unfinished'));
      for (const id of Object.values(ids)) await cluster.untilJob(id, (job) => job.checkpoint);
      await killWorkers();
      await startWorker();
    });
    afterAll(killWorkers);

    it.each([
      ['unfinished', "['checkpoint-10']"],
      ['rewritten', '3000 1'],
      ['partners', 'True'],
      ['rotating', '[1048576, 1048576]'],
      ['ordered', "['checkpoint-20', 'checkpoint-30', 'checkpoint-10']"],
      ['links', '3 3 True'],
    ])('the %s job resumes from a whole save', async (name, found) => {
      await cluster.untilJob(`${ids[name]}`, 'COMPLETED');
      expect(await cluster.logs(`${ids[name]}`)).toContain(`found ${found}`);
    });

    it('a job whose output has a new path is warned', async () => {
      expect((await cluster.untilJob(`${ids.links}`, 'COMPLETED')).warnings.join()).toContain(
        'absolute paths',
      );
    });
  });

  it.runIf(bubblewrapWorks)(
    'in a sandbox, a stored absolute path still holds on the next worker',
    async () => {
      await startWorker({ BATON_SANDBOX: 'bwrap' });
      const first = `save('best.pt', 7); save('state', os.path.abspath('best.pt')); commit()`;
      const id = await submit(twoActs(first, `print('found', open(open('state').read()).read())`));
      await cluster.untilJob(id, (job) => job.checkpoint);
      await killWorkers();
      await startWorker({ BATON_SANDBOX: 'bwrap' });
      expect((await cluster.untilJob(id, 'COMPLETED')).warnings).toEqual([]);
      expect(await cluster.logs(id)).toContain('found 7');
      await killWorkers();
    },
  );

  it('a stalled store is shown on the job, which catches up afterwards', async () => {
    await startWorker({ BATON_STALL_TIMEOUT_SECONDS: '1' });
    const id = await submit(
      twoActs(`save('step', 1); commit(); wait_for('stalled'); save('step', 2); commit()`, 'pass'),
    );
    await cluster.untilJob(id, (job) => job.checkpoint);
    proxy.stall();
    release('stalled');
    const stalled = await cluster.untilJob(id, (job) => job.checkpoint_problem?.includes('timed out'));
    expect(stalled.checkpoint_age_seconds).toBeGreaterThan(0.5);
    await proxy.heal();
    await cluster.untilJob(
      id,
      (job) => job.checkpoint_key !== stalled.checkpoint_key && !job.checkpoint_problem,
    );
    expect(`${(await cluster.artifact(id)).step}`).toBe('2');
    await cluster.ok('DELETE', `/jobs/${id}`);
    await cluster.untilJob(id, 'CANCELLED');
    await killWorkers();
  });

  it('in the middle of an upload, the checkpoint before is used, and the sweep removes the rest', async () => {
    const worker = await startWorker();
    const first = `
save('step', 1); commit(); wait_for('large')
save('step', 2)
with open('weights', 'wb') as file:
    for block in range(100): file.seek(block << 22); file.write(os.urandom(16))
commit()`;
    const id = await submit(twoActs(first, `print('found', open('step').read()); wait_for('end')`));
    const { checkpoint_key } = await cluster.untilJob(id, (job) => job.checkpoint);
    const prefix = layout.checkpointsOf(id);
    const keys = async () => (await listSorted(store, prefix)).map(({ key }) => key);
    const keysBefore = await keys();
    release('large');
    await until(async () => (await keys()).length > keysBefore.length, 'the first of 26 packs');
    await worker.kill();
    // The sweep first meets the job while its lost worker may still return, and has to come back to it.
    await cluster.untilJob(id, 'QUEUED');

    await startWorker();
    await cluster.untilLog(id, 'found 1');
    expect((await cluster.checkpoints(id)).map((checkpoint) => checkpoint.id)).toEqual([checkpoint_key]);
    await expect.poll(() => partialUploads(store, prefix), patiently).toEqual([]);
    await expect.poll(keys, patiently).toEqual(keysBefore);
    release('end');
    await cluster.untilJob(id, 'COMPLETED');
  });
});
