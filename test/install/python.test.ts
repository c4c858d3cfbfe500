import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import type { Job } from '../../shared/contracts/job.js';
import { cleanEnv, USUAL_HEARTBEAT } from '../support/baton.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { QUICK_PYTHON } from '../support/python.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';
import { toolPath, UV } from '../support/tools.js';
import { until } from '../support/until.js';

const checkout = process.cwd();
const OPTUNA = 'optuna==5.1.0';
const EPOCHS = 5;
const PROGRAM = `
import shutil, sys
import baton_grid

assert baton_grid.__file__.startswith(sys.prefix) and not shutil.which("node")
baton = baton_grid.Baton()
print(baton.submit(command=["python", "train.py"], project=".").result())
with baton.executor() as pool:
    print(list(pool.map(lambda number: number * 2, [20, 21])))
`;
const TRAIN = 'import os; open(os.environ["OUTPUT_DIR"] + "/result.json", "w").write("0.25")';

let cluster: Cluster;
let tools: string;
let fromWheel: string;

function start(argv: string[], cwd: string, more: NodeJS.ProcessEnv = {}): TestProcess {
  const env = { ...cleanEnv(), PYTHONPATH: undefined, BATON_URL: cluster.url, ...more };
  return new TestProcess(argv.join(' '), argv, { cwd, env });
}

async function outputOf(child: TestProcess): Promise<string> {
  expect((await child.exited).code, child.output.slice(-3000)).toBe(0);
  return child.stdout;
}

const run = (...argv: string[]) => outputOf(start(argv, tools));
const pip = (...args: string[]) => run(join(tools, 'bin/pip'), '--disable-pip-version-check', '-q', ...args);

/** The Python of a new environment, into which pip has installed `source`. */
async function installed(source: string): Promise<string> {
  const venv = tempFolder();
  await run(QUICK_PYTHON, '-m', 'venv', '--without-pip', venv);
  await pip('--python', venv, 'install', '--no-compile', source);
  return join(venv, 'bin/python');
}

/** With nothing on PATH, and outside the checkout. */
function startProgram(python: string, source: string): TestProcess {
  const cwd = tempFolder({ 'main.py': source, 'train.py': TRAIN });
  return start([python, 'main.py'], cwd, { PATH: tempFolder() });
}

function versionOf(python: string): string | undefined {
  const source = 'import sys; assert sys.version_info >= (3, 8); print("%d.%d" % sys.version_info[:2])';
  return spawnSync(python, ['-c', source], { encoding: 'utf8' }).stdout?.trim() || undefined;
}

function findOtherPython(): string | undefined {
  const pyenv = join(process.env.PYENV_ROOT ?? join(homedir(), '.pyenv'), 'versions');
  const candidates = [
    ...(existsSync(pyenv) ? readdirSync(pyenv).map((name) => join(pyenv, name, 'bin/python')) : []),
    ...[9, 10, 11, 12, 13, 14].map((minor) => `python3.${minor}`),
  ];
  const own = versionOf(QUICK_PYTHON);
  return candidates.find((python) => ![undefined, own].includes(versionOf(python)));
}

/** A trial cannot pass its next save while its worker is stopped, so it cannot end between the look and the kill. */
async function killInMidTrial({ job_id, worker_id }: Job): Promise<boolean> {
  const worker = cluster.worker(worker_id);
  worker.freeze();
  try {
    const runs = join(worker.workDir, 'runs');
    const files = readdirSync(runs, { recursive: true, encoding: 'utf8' });
    const save = files.find((path) => path.includes(job_id) && path.endsWith('job/output/state.json')) ?? '';
    const { epoch } = JSON.parse(readFileSync(join(runs, save), 'utf8'));
    if (epoch < EPOCHS) await worker.kill();
    return epoch < EPOCHS;
  } finally {
    if (worker.running) worker.thaw();
  }
}

beforeAll(async () => {
  cluster = await startCluster({ workers: 2, env: { ...USUAL_HEARTBEAT, BATON_PYTHON: QUICK_PYTHON } });
  tools = tempFolder();
  await run(await toolPath(UV), 'venv', '-q', '--seed', '--python', QUICK_PYTHON, tools);
  await pip('wheel', '--no-deps', '--wheel-dir', 'wheels', join(checkout, 'infra/python'));
  fromWheel = await installed(join(tools, 'wheels', readdirSync(join(tools, 'wheels'))[0] ?? ''));
}, 600_000);
afterAll(() => cluster?.stop());

it.concurrent.each([
  ['a wheel', async () => fromWheel],
  ['a git URL', () => installed(`git+file://${checkout}#subdirectory=infra/python`)],
])('installs the Python client from %s, and runs jobs without Node', async (_, python) => {
  expect(await outputOf(startProgram(await python(), PROGRAM))).toBe('0.25\n[40, 42]\n');
});

it('finishes the Optuna example although a worker is killed in the middle of a trial', async () => {
  await run(await toolPath(UV), 'pip', 'install', '-q', '--python', fromWheel, OPTUNA);
  const cwd = tempFolder();
  cpSync(join(checkout, 'examples/optuna'), cwd, { recursive: true });
  const options = ['--trials', '4', '--at-once', '2', '--epochs', String(EPOCHS), '--epoch-seconds', '0.2'];
  const study = start([fromWheel, 'study.py', ...options], cwd);
  const [, group] = await study.untilOutput(/baton compare (\S+)\n/);
  const trials = async () => (await cluster.json<{ jobs: Job[] }>('GET', `/jobs?group=${group}`)).jobs;

  const victim = await until(async () => {
    const job = (await trials()).find(({ state, checkpoint }) => state === 'RUNNING' && checkpoint);
    return job && (await killInMidTrial(job)) && job;
  }, 'a trial to be half done');

  const output = await outputOf(study);
  const jobs = await trials();
  expect(jobs.map((job) => job.state)).toEqual(Array(4).fill('COMPLETED'));
  expect(jobs.flatMap((job) => job.attempts.map((attempt) => attempt.outcome))).toContain('lost');
  expect(await cluster.logs(victim.job_id)).toMatch(/Going on after epoch [1-4]/);
  const told = [...output.matchAll(/^Trial \d has a loss of (\S+)/gm)].map(([, loss]) => Number(loss));
  expect(told.toSorted()).toEqual(jobs.map((job) => job.result).toSorted());
  expect(Number(/with a loss of (\S+)\.\n/.exec(output)?.[1])).toBe(Math.min(...told));
});

const otherPython = findOtherPython();

it.runIf(otherPython)('names both versions when the worker has another Python', async () => {
  await cluster.startWorker({ args: ['--label', 'python=other'], env: { BATON_PYTHON: otherPython } });
  const program = startProgram(
    fromWheel,
    `import baton_grid
print(baton_grid.Baton().executor(worker_labels={"python": "other"}).submit(lambda: 1).exception())`,
  );
  expect(await outputOf(program)).toContain(
    `sent from Python ${versionOf(QUICK_PYTHON)}, but this job has Python ${versionOf(otherPython ?? '')} `,
  );
});
