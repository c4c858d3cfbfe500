import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { QUICK_SETTINGS, runBaton } from '../../support/baton.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';
import { bubblewrapWorks, SANDBOXES } from '../../support/test-node.js';
import { PRELUDE, submitProject } from './helpers.js';

const BESIDE_SCRIPT = `${PRELUDE}\nsave("train.log", 8); os.chdir("..")\n`;

let cluster: Cluster;
beforeAll(async () => {
  const env = { BATON_SANDBOX: SANDBOXES.at(-1), BATON_MAX_STRAY_SIZE: '1MiB', BATON_DRAIN_SECONDS: '60' };
  cluster = await startCluster({ env });
});
afterAll(() => cluster?.stop());

async function straysOf(id: string): Promise<Record<string, number>> {
  const folder = join(tempFolder(), 'strays');
  const { code, stderr } = await cluster.cli(['download', id, folder, '--strays']);
  expect(code, stderr).toBe(0);
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  const paths = files.map((file) => join(file.parentPath, file.name));
  return Object.fromEntries(paths.map((path) => [path.slice(folder.length + 1), readFileSync(path).length]));
}

test('models beside the script are kept apart from the artifact, up to the limit', async () => {
  const script = `${BESIDE_SCRIPT}
save("model.pt", 100); save("final/model.safetensors", 200); save("final/config.json", 10)
save("huge.ckpt", 2 << 20); save("plot.png"); save("data/train.npy"); save(".cache/hub/resnet.pth")
os.symlink("/etc/passwd", "link.pt")`;
  const id = await submitProject(cluster, { 'train.py': script, 'given.pt': 'came with the project' });
  const job = await cluster.untilJob(id, 'COMPLETED');
  expect(job).toMatchObject({ strays: { files: 3, bytes: 310 }, checkpoint: { files: 1, bytes: 8 } });
  expect(job.warnings).toEqual([
    expect.stringContaining(`baton download ${id} --strays`),
    expect.stringMatching(/"huge.ckpt" could not be kept: the limit is 1 MiB/),
  ]);
  expect(await straysOf(id)).toEqual({
    'model.pt': 100,
    'final/model.safetensors': 200,
    'final/config.json': 10,
  });
});

test('the warning comes while the script runs, and a drain adds to what is kept, through the loss of Redis', async () => {
  const script = `${BESIDE_SCRIPT}
import signal
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
save("last.pt", 20 if again else 10); save(f"fold{int(again)}.pt", 5)
again or hold()
sys.exit(1)`;
  const id = await cluster.submit(script);
  await cluster.untilJob(id, ({ warnings }) => /outside its output folder/.test(warnings.join()));
  await cluster.worker('w1').terminate();
  expect(await straysOf(id)).toEqual({ 'last.pt': 10, 'fold0.pt': 5 });
  await cluster.worker('w1').restart();
  await cluster.untilJob(id, 'FAILED');
  await cluster.redis.restart({ wipe: true });
  await cluster.untilJob(id, ({ strays }) => strays?.files === 3);
  expect(await straysOf(id)).toEqual({ 'last.pt': 20, 'fold0.pt': 5, 'fold1.pt': 5 });
});

test.skipIf(!bubblewrapWorks)("so are those in a sandbox's /tmp and home", async () => {
  const id = await cluster.submit(
    `${PRELUDE}save("/tmp/run/model.bin", 1); save(os.path.expanduser("~/best.h5"), 2)`,
  );
  await cluster.untilJob(id, 'COMPLETED');
  expect(await straysOf(id)).toEqual({ '_tmp/run/model.bin': 1, '_home/best.h5': 2 });
});

test('a job without any has no warning, and nothing to download', async () => {
  const id = await cluster.submit(
    `${PRELUDE}save("../model.pt"); __import__("shutil").move("../model.pt", "model.pt")`,
  );
  expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({ strays: null, warnings: [] });
  expect(await cluster.cli(['download', id, '--strays'], { cwd: tempFolder() })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has no strays'),
  });
});

test('a local run saves them before its store is gone', async () => {
  const cwd = tempFolder({ 'train.py': `${BESIDE_SCRIPT}save("model.pt", 7)` });
  const env = { ...QUICK_SETTINGS, BATON_WORK_DIR: tempFolder() };
  const { stdout } = await runBaton(['run', '--local', '--json', 'train.py'], { cwd, env });
  const [{ job_id }] = JSON.parse(stdout).jobs;
  expect(readFileSync(join(cwd, `baton-output/${job_id}-strays/model.pt`))).toHaveLength(7);
});
