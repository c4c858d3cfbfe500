import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { JobMirrors } from '../../../infra/cli/tensorboard/job-mirrors.js';
import { readManifest } from '../../../shared/checkpoint/manifest.js';
import { Baton } from '../../../shared/client/baton.js';
import { MIB } from '../../../shared/runtime/units.js';
import { onLinux } from '../../support/abilities.js';
import {
  directoryStore,
  JOB,
  Rig,
  type RigOptions,
  SCRIPT_PRELUDE,
  wrapStore,
} from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { Gate } from '../../support/scripts.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

const APPEND = `
def append(path, text):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, 'a') as file: file.write(text)
`;

describe.runIf(onLinux())('a refresh', () => {
  async function run(source: string, options: RigOptions = {}, store?: Rig['store']): Promise<Rig> {
    const rig = new Rig(store ?? (await directoryStore()).store, { logRefreshMs: 100, ...options });
    onTestFinished(async () => {
      rig.controller.abort();
      await rig.script.kill();
    });
    return rig.run(APPEND + source);
  }

  function untilRefreshed(rig: Rig, isAwaited: (files: Record<string, string>) => unknown) {
    const latest = async () => {
      const checkpoint = rig.commits.findLast(({ refresh }) => refresh);
      const files = checkpoint && (await rig.filesOf(checkpoint));
      return files && isAwaited(files) && { checkpoint, files };
    };
    return until(latest, () => `a refresh with ${isAwaited} among ${JSON.stringify(rig.commits)}`);
  }

  it('takes logs that never stop growing, and is nothing to resume from', async () => {
    const rig = await run(`
table = open('logs.csv', 'w', buffering=1)
while True:
    for path in ['runs/a/events.out.tfevents.1.host', 'out.txt', 'train.log']: append(path, 'step\\n')
    table.write('1,2\\n')
    time.sleep(0.05)`);
    const first = await untilRefreshed(rig, (files) => Object.keys(files).length === 4);
    await untilRefreshed(rig, (files) => files['logs.csv'].length > first.files['logs.csv'].length);
    expect(first.checkpoint).toMatchObject({ resumable: false, new_save: false });
    expect(rig.checkpointer.savedAnything).toBe(false);
  });

  it('holds the last whole save while the next is half written, and sends only the logs that grew', async () => {
    const rig = await run(`
save('step-1/model.pt', b'1' * ${MIB}); save('state.txt', 'whole\\n'); append('train.log', 'one\\n'); commit()
append('setup.log', 'x' * 50_000)
wait_for('next')
half = [open('step-1/model.pt', 'wb', 0), open('state.txt', 'ab', 0), open('weights.csv', 'ab', 0), open('new.bin', 'ab', 0)]
for file in half: file.write(b'2\\n')
append('train.log', 'two\\n')
wait_for('end')
for file in half: file.close()`);
    await untilRefreshed(rig, (files) => files['setup.log'] && files['state.txt']);
    rig.release('next');
    const { checkpoint, files } = await untilRefreshed(rig, (now) => now['train.log'] === 'one\ntwo\n');
    expect(Object.keys(files).sort()).toEqual(['setup.log', 'state.txt', 'step-1/model.pt', 'train.log']);
    expect([files['step-1/model.pt'].length, files['state.txt']]).toEqual([MIB, 'whole\n']);
    expect(checkpoint.uploaded_bytes).toBeLessThan(5000);
    rig.release('end');
    await rig.script.untilOutput(/done/);
    const final = await rig.complete();
    expect(await rig.filesOf(final)).toMatchObject({ 'train.log': 'one\ntwo\n', 'state.txt': 'whole\n2\n' });
  });

  it('stores a large log less often than a small one', async () => {
    const rig = await run(
      `
append('large.log', os.urandom(${8 * MIB}).hex() + '\\n')
while True:
    append('large.log', 'x\\n'); append('small.log', 'x\\n')
    time.sleep(0.05)`,
      { checkpoint_mode: 'explicit', checkpoint_interval_seconds: 0.1 },
    );
    const large = () => rig.commits.filter(({ bytes }) => bytes > 15 * MIB);
    await until(
      () => large().length > 0 && rig.commits.indexOf(large()[0]) + 3 < rig.commits.length,
      'more refreshes',
    );
    const [first, ...later] = large().map(({ id }) => readManifest(rig.store, JOB, id));
    const sizeOfLarge = async (manifest) =>
      (await manifest).entries.find(({ path }) => path === 'large.log').size;
    for (const manifest of later) expect(await sizeOfLarge(manifest)).toBe(await sizeOfLarge(first));
  });

  it('does not hold up a save, however long its own upload takes', async () => {
    const { store } = await directoryStore();
    let isStuck = false;
    const put: typeof store.put = (key, body, options) => {
      if (isStuck) return store.put(key, body, options);
      isStuck = true;
      return new Promise(() => {});
    };
    const script = `append('a.log', 'x'); wait_for('stuck'); save('model.pt', 1); commit()`;
    const rig = await run(script, {}, wrapStore(store, { put }));
    await until(() => isStuck, 'the upload of a refresh');
    rig.release('stuck');
    expect(await rig.untilCommit(1)).toMatchObject({ resumable: true, files: 2 });
  });
});

describe('a job with growing logs', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster({ env: { BATON_LOG_REFRESH_SECONDS: '0.2' } });
  });
  afterAll(() => cluster?.stop());

  it('keeps its save and resumes from it, and a mirror of its event files follows', async () => {
    const [first, second] = [new Gate(), new Gate()];
    const events = 'runs/events.out.tfevents.1.host';
    const id = await cluster.submit({
      name: 'run/1',
      keep_checkpoints: 1,
      checkpoint_mode: 'explicit',
      training_script: `${SCRIPT_PRELUDE}${APPEND}
if os.path.exists('model.pt'):
    append('${events}', 'again')
    sys.exit()
append('${events}', 'one ')
${first.wait}
append('${events}', 'two '); save('model.pt', 1); commit()
${second.wait}
append('${events}', 'lost')
time.sleep(600)`,
    });
    const baton = new Baton({ url: cluster.url, token: cluster.token });
    const places = { logdir: tempFolder(), scratch: tempFolder() };
    const mirrors = new JobMirrors(baton.connection, places, async () => [await cluster.job(id)]);
    const copy = join(places.logdir, 'run_1/events.out.tfevents.1.host');
    const untilMirrored = (text: string) =>
      until(() => mirrors.update().then(() => readFileSync(copy, 'utf8') === text), `a copy with ${text}`);

    await untilMirrored('one ');
    expect(await cluster.job(id)).toMatchObject({
      checkpoint: { refresh: true },
      checkpoint_age_seconds: null,
    });
    expect((await cluster.cli(['status', id])).stdout).toContain('no save yet, only logs');
    first.open();
    const { checkpoint: save } = await cluster.untilJob(id, (job) => job.checkpoint.resumable);
    second.open();
    await untilMirrored('one two lost');
    expect(mirrors.wasRewritten).toBe(false);
    expect(await cluster.checkpoints(id)).toMatchObject([
      { refresh: true, resumable: false, current: false },
      { id: save.id, current: true },
    ]);
    expect((await cluster.job(id)).checkpoint.id).toBe(save.id);

    await cluster.worker('w1').restart();
    expect((await cluster.untilJob(id, 'COMPLETED')).attempts.at(-1).resumed_from).toBe(save.id);
    await untilMirrored('one two again');
    expect([mirrors.wasRewritten, readdirSync(places.scratch)]).toEqual([true, []]);
  });

  it('"baton tensorboard" says so if there is no TensorBoard', async () => {
    const { code, stderr } = await cluster.cli(['tensorboard', 'any'], { env: { PATH: tempFolder() } });
    expect([code, stderr]).toEqual([1, expect.stringContaining('pip install tensorboard')]);
  });
});
