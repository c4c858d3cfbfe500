import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { PRELUDE, submitProject } from './helpers.js';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster?.stop());

test('a script that heeds BATON_SAVE_FILE is asked as it runs, and on a drain, before any SIGTERM', async () => {
  const training_script = `${PRELUDE}
import signal
signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
if again: sys.exit(print("loaded", load("state").decode()))
for saves in range(1, 1000):
    while not os.path.exists(os.environ["BATON_SAVE_FILE"]): time.sleep(0.01)
    os.remove(os.environ["BATON_SAVE_FILE"])
    with open("state", "w") as file: file.write(str(saves))
    print("saved", saves)`;
  const id = await cluster.submit({ training_script, checkpoint_interval_seconds: 6 });
  await cluster.untilJob(id, ({ checkpoint }) => checkpoint);
  await cluster.worker('w1').terminate();
  await cluster.worker('w1').restart();
  const { attempts } = await cluster.untilJob(id, 'COMPLETED');
  const log = await cluster.logs(id);
  const last = [...log.matchAll(/^saved (\d+)/gm)].at(-1)?.[1];
  expect(Number(last)).toBeGreaterThan(1);
  expect(log).toContain(`loaded ${last}\n`);
  expect(attempts).toMatchObject([{ outcome: 'drained' }, { resume: 'loaded' }]);
});

test('auto_resume says once that a script uses no framework, and keeps its sitecustomize and PYTHONPATH', async () => {
  const files = {
    'lib/sitecustomize.py': 'import builtins; builtins.customized = True',
    'lib/mine.py': '',
    'train.py':
      'import mine, os, sys\nassert customized\nos.system(sys.executable + " -c pass")\nopen("model.pt", "w")',
  };
  const id = await submitProject(cluster, files, '--auto-resume', '-e', 'PYTHONPATH=lib');
  const { warnings } = await cluster.untilJob(id, 'COMPLETED');
  expect(warnings).toEqual([expect.stringMatching(/^auto_resume has nothing to work with.*--resume-args/)]);
  expect((await cluster.logs(id)).split('nothing to work with')).toHaveLength(2);
  expect(Object.keys(await cluster.artifact(id)).sort()).toEqual([...Object.keys(files), 'model.pt'].sort());
});

test('auto_resume stands aside, with one warning, from a framework that it does not recognise', async () => {
  const files = {
    'transformers/trainer.py': 'class Trainer:\n    def train(self): print("trained")',
    'train.py': 'from transformers.trainer import Trainer\nTrainer().train()',
    'transformers/__init__.py': '',
  };
  const id = await submitProject(
    cluster,
    files,
    '--auto-resume',
    '--',
    'sh',
    '-c',
    'python train.py; PYTHONPATH=. python train.py',
  );
  const { warnings } = await cluster.untilJob(id, 'COMPLETED');
  expect(warnings).toEqual([
    expect.stringMatching(/^auto_resume stands aside.*Trainer has no _maybe_log_save_evaluate/),
  ]);
  expect((await cluster.logs(id)).match(/^trained$/gm)).toHaveLength(2);
});

test('BATON_AUTO_RESUME sets the flag in the CLI, unless the command line or the job file says otherwise', async () => {
  const planned = async (input: string, ...flags: string[]) => {
    const options = { input: `training_script: pass\n${input}`, env: { BATON_AUTO_RESUME: '1' } };
    const { stdout } = await cluster.cli(['submit', '-f', '-', '--dry-run', '--json', ...flags], options);
    return JSON.parse(stdout).jobs[0].auto_resume;
  };
  const all = [planned(''), planned('auto-resume: No'), planned('auto_resume: true', '--no-auto-resume')];
  expect(await Promise.all(all)).toEqual([true, false, false]);
});
