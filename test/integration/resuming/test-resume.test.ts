// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { afterAll, beforeAll, expect, test } from 'vitest';
import { QUICK_SETTINGS, runBaton } from '../../support/baton.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';
import { PRELUDE } from './helpers.js';

const TRAIN = `${PRELUDE}
import argparse, itertools
parser = argparse.ArgumentParser()
parser.add_argument("--resume-file", default="")
parser.add_argument("--broken", action="store_true")
args = parser.parse_args()
if args.resume_file:
    load(args.resume_file)
    assert not args.broken, "the save does not fit the model"
for epoch in itertools.count(1):
    save(f"net_epoch{epoch}.pth"); commit(); time.sleep(0.5)
`;
const RESUMING = ['--resume-args', '--resume-file ${latest:net_epoch*.pth}'];
const cwd = tempFolder({ 'train.py': TRAIN, 'quick.py': 'print("nothing to save")' });

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ workers: 0 });
  await cluster.startWorker({ args: ['--slots', '4'] });
});
afterAll(() => cluster?.stop());

const run = (...args: string[]) => cluster.cli(['run', '--test-resume', ...args], { cwd });

test.concurrent('a script that starts over fails the test, and is told its files and its own flag', async () => {
  const { code, stdout } = await run('train.py');
  expect(stdout).toMatch(/did not resume: it started over.*\n.*"net_epoch\d.pth"/);
  expect(stdout).toContain(`--resume-args '${RESUMING[1]}'`);
  expect(code).toBe(1);
});

test.concurrent('with that flag it passes, and the job is ended', async () => {
  const { code, stdout } = await run('train.py', '--json', ...RESUMING);
  const { job_id, ...verdict } = JSON.parse(stdout);
  expect({ code, ...verdict }).toMatchObject({ code: 0, passed: true, resume: 'loaded' });
  expect(await cluster.job(job_id)).toMatchObject({
    state: 'CANCELLED',
    attempts: [{ outcome: 'released' }, { resume: 'loaded' }],
  });
});

test.concurrent('reading the save and then crashing is no pass, and nor is saving nothing', async () => {
  const [crashed, quick] = await Promise.all([
    run('train.py', ...RESUMING, '--', '--broken'),
    run('quick.py'),
  ]);
  expect(crashed).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/failed after.*does not fit the model/s),
  });
  expect(quick).toMatchObject({ code: 1, stdout: expect.stringContaining('nothing was tested') });
});

test('it works with --local', async () => {
  const env = { ...QUICK_SETTINGS, BATON_WORK_DIR: tempFolder() };
  const { code, stdout } = await runBaton(['run', '--local', '--test-resume', 'train.py', ...RESUMING], {
    cwd,
    env,
  });
  expect({ code, stdout }).toMatchObject({ code: 0, stdout: expect.stringContaining('The script resumed') });
});
