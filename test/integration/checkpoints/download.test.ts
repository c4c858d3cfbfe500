import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Baton } from '../../../shared/client/baton.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { onLinux } from '../../support/abilities.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { crashInThirdSave } from '../../support/crashed-job.js';
import { PYTHON } from '../../support/python.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_SLOTS: '4' } });
});
afterAll(() => cluster?.stop());

const run = async (request: JobRequest | string) => cluster.untilJob(await cluster.submit(request));

/** What a job that depends on this one prints as JSON, with `inputs` as its INPUTS_DIR. */
async function dependentOf(id: string, code: string) {
  const { job_id, error } = await run({
    training_script: `import json, os\ninputs = os.environ["INPUTS_DIR"]\n${code}`,
    depends_on: [id],
    depends_on_mode: 'ended',
  });
  expect(error).toBeNull();
  const log = await cluster.logs(job_id);
  return { log, printed: JSON.parse(/^{.*/m.exec(log)[0]) };
}

describe.runIf(onLinux())('names', () => {
  const WRITES_ODD_NAMES = String.raw`
import os
os.chdir("output")
names = [b"k:5.json", b"n:5.json", b"c:", b"a\\b", b"..\\up", b"\\top", b"-rf", b"..dots", b"...", b".hidden", b" a b ",
         b"new\nline", b"\xff", b"\xfe", b"caf\xe9", "\u00e9".encode(), "e\u0301".encode(), b"%41", b"@LongLink",
         b"x" * 100, b"y" * 101, b"\xfd" * 255]
deep = b"/".join([b"d:\xfc" * 60] * 4)
os.makedirs(deep + b"/empty")
os.mkdir(b"links")
for name in names:
    for path in name, deep + b"/" + name: open(path, "wb").write(name)
    os.symlink(b"../" + deep + b"/" + name, b"links/" + name)
os.symlink(b"k:missing", b"dangling")`;
  const PRINT_TREE = `
import hashlib, json, os
def print_tree(top):
    short = lambda text: repr(text) if len(text) < 40 else hashlib.sha256(text).hexdigest()
    os.chdir(top)
    paths = [os.path.join(at, name) for at, folders, files in os.walk(b".") for name in folders + files]
    read = lambda path: b"link " + os.readlink(path) if os.path.islink(path) else b"folder" if os.path.isdir(path) else open(path, "rb").read()
    print(json.dumps({short(path): short(read(path)) for path in paths}))
`;
  const treeIn = (folder: string) =>
    JSON.parse(String(execFileSync(PYTHON, ['-S', '-c', `${PRINT_TREE}print_tree(".")`], { cwd: folder })));

  let id: string;
  let written: Record<string, string>;
  beforeAll(async () => {
    id = (await run(`${WRITES_ODD_NAMES}${PRINT_TREE}print_tree(".")`)).job_id;
    written = JSON.parse(/^{.*/m.exec(await cluster.logs(id))[0]);
    expect(Object.keys(written)).toHaveLength(73);
  });

  it('are as the script wrote them in a download by the CLI', async () => {
    const cwd = tempFolder();
    expect(await cluster.cli(['download', id, 'out'], { cwd })).toEqual({
      code: 0,
      stdout: 'out\n',
      stderr: '',
    });
    expect(treeIn(join(cwd, 'out'))).toEqual(written);
  });

  it("are as the script wrote them in the client's download, also over an earlier one", async () => {
    const [job, folder] = [new Baton({ url: cluster.url }).job(id), tempFolder()];
    for (const overwrite of [false, true]) {
      await job.download(folder, { overwrite });
      expect(treeIn(folder)).toEqual(written);
    }
  });

  it('are as the script wrote them in INPUTS_DIR', async () => {
    const { printed } = await dependentOf(id, `${PRINT_TREE}print_tree(inputs + "/${id}")`);
    expect(printed).toEqual(written);
  });
});

it.concurrent.each([
  ['COMPLETED', { training_script: 'pass' }],
  ['FAILED', { training_script: 'raise SystemExit(3)' }],
  ['QUEUED', { training_script: 'pass', gpus: 8 }],
] as const)('a %s job that saved nothing says so', async (state, request) => {
  const [id, cwd] = [await cluster.submit(request), tempFolder()];
  await cluster.untilJob(id, state);
  const { code, stderr } = await cluster.cli(['download', id, 'out'], { cwd });
  expect(stderr).toMatch(/^error: Job \w+ has no output\. It saved nothing[^\n]*\n$/);
  expect([code, readdirSync(cwd)]).toEqual([1, []]);
});

describe.concurrent('what a stopped script left', () => {
  const READ_JOBS_JSON = 'print(json.dumps(json.load(open(inputs + "/jobs.json"))[0]))';

  async function download(id: string, ...flags: string[]) {
    const folder = tempFolder();
    const { code, stderr } = await cluster.cli(['download', id, folder, ...flags]);
    expect(code, stderr).toBe(0);
    return { stderr, model: readFileSync(join(folder, 'model'), 'utf8') };
  }

  it('is called so by the CLI and in INPUTS_DIR, with the last whole checkpoint', async () => {
    const { id, newer } = await crashInThirdSave(cluster);
    const said = expect.stringMatching(`what a crash left.*The last whole checkpoint is ${newer}\\.`);
    expect(await download(id)).toEqual({ model: 'half', stderr: said });
    expect(await download(id, '--checkpoint', newer)).toEqual({ model: 'whole 2', stderr: '' });
    expect((await cluster.cli(['status', id])).stdout).toEqual(said);
    expect(await dependentOf(id, READ_JOBS_JSON)).toMatchObject({
      log: said,
      printed: { output_left_by: 'crash', last_whole_checkpoint: newer },
    });
  });

  it('after a retry from an older checkpoint, that one is the last whole one', async () => {
    const { id, older } = await crashInThirdSave(cluster);
    await cluster.ok('POST', `/jobs/${id}/retry?checkpoint=${older}`);
    await cluster.untilJob(id, ({ attempts }) => attempts[1]?.outcome);
    expect((await download(id)).stderr).toContain(`The last whole checkpoint is ${older}.`);
    expect((await cluster.cli(['status', id, '--checkpoints'])).stdout).toMatch(
      new RegExp(`^${older} .*current`, 'm'),
    );
  });

  it('names a cancel, and says that there is no whole checkpoint', async () => {
    const id = await cluster.submit({
      checkpoint_mode: 'explicit',
      training_script:
        'import time\nwith open("output/model", "w") as file: file.write("half")\nprint("written")\ntime.sleep(600)',
    });
    await cluster.untilLog(id, /^written/m);
    await cluster.ok('DELETE', `/jobs/${id}`);
    await until(async () => (await cluster.job(id)).checkpoint, 'what the script left');
    expect((await download(id)).stderr).toMatch(/what a cancel left.*There is no whole checkpoint/);
    const { printed } = await dependentOf(id, READ_JOBS_JSON);
    expect(printed).toMatchObject({ output_left_by: 'cancel', last_whole_checkpoint: null });
  });
});
