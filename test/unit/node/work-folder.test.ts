import {
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { lockFile } from '../../../shared/runtime/file-lock.js';
import { KIB } from '../../../shared/runtime/units.js';
import { measureTree } from '../../../workers/disk/folders.js';
import { tempFolder } from '../../support/temp-folder.js';
import { openTestNode, PYTHON, SANDBOXES } from '../../support/test-node.js';
import { until } from '../../support/until.js';

async function opened(options: Parameters<typeof openTestNode>[0]) {
  const node = await openTestNode(options);
  onTestFinished(node.close);
  return node;
}

test('the cache shrinks to its size by what was unused the longest, and never by what is in use', async () => {
  const node = await opened({ env: { BATON_CACHE_SIZE: '250KiB' } });
  const using = async (name: string) => ({
    command: ['true'],
    dataset: await node.blob(name, name.repeat(100 * KIB)),
  });
  const { workspace } = node.attempt(await using('a'));
  await workspace.prepare();
  for (const name of ['b', 'c', 'b']) await node.run(await using(name));
  const entries = join(node.workDir, 'cache/entries');
  await until(() => readdirSync(entries).length === 2, 'an eviction');
  expect(
    readdirSync(entries)
      .flatMap((entry) => readdirSync(join(entries, entry, 'data')))
      .sort(),
  ).toEqual(['a', 'b']);
  await workspace.remove();
});

test('HF_HOME lasts from job to job, and is trimmed model by model', async () => {
  const node = await opened({ env: { BATON_CACHE_SIZE: '150KiB', BATON_SANDBOX: SANDBOXES.at(-1) } });
  const download = (model: string, time: string) =>
    `cd "$HF_HOME"; mkdir -p hub/${model}; head -c 102400 /dev/zero > hub/${model}/w; touch -t ${time} hub/${model}/w; ls hub`;
  const holder = node.attempt('pass').workspace;
  await holder.prepare();
  await node.run({ command: ['sh', '-c', download('old', '202001010000')] });
  expect((await node.run({ command: ['sh', '-c', download('recent', '202101010000')] })).stdout).toBe(
    'old\nrecent\n',
  );
  await holder.remove();
  const hub = join(node.workDir, 'cache/huggingface/hub');
  await until(() => !existsSync(join(hub, 'old')), 'an eviction');
  expect(readdirSync(hub)).toEqual(['recent']);
});

test('a restart keeps what the cache finished, and drops what a crash left', async () => {
  const first = await openTestNode({ env: { BATON_SANDBOX: SANDBOXES.at(-1) } });
  const { workDir } = first;
  const job = async (node: typeof first, name: string) =>
    (await node.run({ command: ['true'], dataset: await node.blob(name, name) })).log;
  for (const name of ['kept', 'torn']) await job(first, name);
  await first.close();
  const entries = join(workDir, 'cache/entries');
  const torn = readdirSync(entries)
    .map((entry) => join(entries, entry, 'data/torn'))
    .find(existsSync);
  truncateSync(torn ?? '');
  // This process's id with another start time: an earlier holder of the id, as in a restarted container.
  const leftovers = [`cache/entries/${process.pid}-1-aaaaaa/data`, `runs/${process.pid}-1-aaaaaa/attempts/x`];
  for (const path of leftovers) mkdirSync(join(workDir, path), { recursive: true });

  const second = await opened({ workDir, env: { BATON_SANDBOX: SANDBOXES.at(-1) } });
  await until(() => !leftovers.some((path) => existsSync(join(workDir, path))), 'the leftovers to go');
  expect(await job(second, 'kept')).toContain("this worker's copy");
  expect(await job(second, 'torn')).not.toContain("this worker's copy");
});

test('a new run leaves the folders of one that still lives alone', async () => {
  const old = await opened({});
  const { workspace } = old.attempt('pass');
  await workspace.prepare();
  await opened({ workDir: old.workDir });
  expect((await measureTree(workspace.jobDir)).files).toBe(1);
});

test('a run in another container is known by its lock, and is swept once that is free', async () => {
  // No process here has this id and start time.
  const run = '1-999999999999-aaaaaa';
  const [output, halfBuilt] = [`runs/${run}/attempts/x/model`, `cache/entries/${run}/data/part`];
  const lost = 'runs/1-999999999999-bbbbbb/attempts/x/model';
  const files = [output, halfBuilt, lost, `runs/${run}/pins/${run}`, `locks/${run}`, 'kept/job/model'];
  const workDir = tempFolder(Object.fromEntries(files.map((file) => [file, ''])));
  const has = (path: string) => existsSync(join(workDir, path));
  mkdirSync(join(workDir, 'cache/entries/unfinished'));
  const lock = await lockFile(join(workDir, 'locks', run));

  const neighbour = await openTestNode({ workDir });
  await until(() => !has(lost) && !has('cache/entries/unfinished'), 'what nobody owns to go');
  await neighbour.close();
  expect([output, halfBuilt].filter(has)).toEqual([output, halfBuilt]);

  lock?.release();
  await opened({ workDir });
  await until(() => ![`runs/${run}`, `locks/${run}`, halfBuilt].some(has), 'the dead run to go');
  expect(has('kept/job/model')).toBe(true);
});

test('a run keeps its lock, also after somebody emptied the work folder', async () => {
  const node = await opened({});
  rmSync(node.workDir, { recursive: true });
  expect(await node.runtime.check()).toBeNull();
  const [run = ''] = readdirSync(join(node.workDir, 'runs'));
  expect(await lockFile(join(node.workDir, 'locks', run))).toBeNull();
});

test('workers that share a cache evict nothing that the other uses', async () => {
  const busy = await opened({});
  const { workspace } = busy.attempt({ command: ['true'], dataset: await busy.blob('used', 'used') });
  await workspace.prepare();
  const model = join(busy.workDir, 'cache/huggingface/hub/model');
  mkdirSync(model, { recursive: true });
  writeFileSync(join(model, 'weights'), 'weights');
  const entries = join(busy.workDir, 'cache/entries');
  const used = readdirSync(entries);

  const tight = await opened({ workDir: busy.workDir, env: { BATON_CACHE_SIZE: '1' } });
  await tight.run({ command: ['true'], dataset: await tight.blob('idle', 'idle') });
  await until(() => readdirSync(entries).length < 2, 'an eviction');
  expect(readdirSync(entries)).toEqual(used);
  expect(existsSync(model)).toBe(true);
  await workspace.remove();
});

test('a worker without Python starts, blames itself, and recovers when it has one', async () => {
  const python = join(tempFolder(), 'python');
  const node = await opened({ env: { BATON_PYTHON: python } });
  expect(await node.runtime.check()).toMatch(/^no usable Python: .*python: not found/);
  await expect(node.run('pass')).rejects.toMatchObject({ name: 'WorkerFault' });
  symlinkSync(PYTHON, python);
  expect(await node.runtime.check()).toBeNull();
  expect((await node.run('pass')).code).toBe(0);
  rmSync(python);
  await expect(node.run({ command: ['python', '-V'] })).rejects.toMatchObject({ name: 'WorkerFault' });
});

test('a work folder that cannot be made is a fault of the worker', async () => {
  const node = await opened({ workDir: join(tempFolder({ file: '' }), 'file/work') });
  expect(await node.runtime.check()).toMatch(/cannot write to the work folder .*ENOTDIR/);
  await expect(node.run('pass')).rejects.toMatchObject({ name: 'WorkerFault' });
});

test('a work folder that somebody emptied is set up again', async () => {
  const node = await opened({ env: { BATON_SANDBOX: SANDBOXES.at(-1) } });
  rmSync(node.workDir, { recursive: true });
  expect((await node.run({ command: ['python', '-V'] })).code).toBe(0);
});
