import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { HEAD_ADDRESS, type Network, startNetwork } from '../support/networks.js';
import { runPoolCommand } from '../support/ready-pool.js';
import { canRunSlurm, type Slurm, startSlurm } from '../support/slurm.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';

describe.runIf(await canRunSlurm())("the Slurm pool's scripts, with no head", () => {
  const token = `token-${process.pid}-of-a-launch`;
  let network: Network;
  let slurm: Slurm;

  beforeAll(async () => {
    network = await startNetwork();
    slurm = await startSlurm(network, { tracking: 'pgid' });
  });
  afterAll(() => Promise.all([slurm?.stop(), network?.stop()]));

  const run = (command: string, id?: string, env?: NodeJS.ProcessEnv) =>
    runPoolCommand('slurm', command, {
      ...{ BATON_JOIN_URL: `http://${HEAD_ADDRESS}:1`, BATON_TOKEN: token, BATON_WORKER_ID: id },
      ...slurm.env,
      ...env,
    });
  const listed = async (env?: NodeJS.ProcessEnv) =>
    (await run('./list.sh', undefined, env)).stdout.split('\n');

  /** NODE_SETUP with a `curl` that fetches this script in place of the installer. */
  const withInstaller = (script: string) => {
    const file = join(tempFolder({ 'install.sh': script }), 'install.sh');
    return { NODE_SETUP: `TMPDIR=${slurm.scratch}\ncurl() { cp ${file} "\${@: -2:1}"; }` };
  };

  test("a pending allocation is listed and cancelled, whatever the user's own defaults", async () => {
    const defaults = { SQUEUE_STATES: 'running', SCANCEL_PARTITION: 'gpu', SBATCH_JOB_NAME: 'mine' };
    for (const id of ['waits', 'waits-too'])
      expect(await run('./start.sh --partition closed', id, defaults)).toMatchObject({ code: 0 });
    expect(await listed(defaults)).toEqual(expect.arrayContaining(['waits', 'waits-too']));

    for (const id of ['waits', 'waits', 'never-started'])
      expect(await run('./stop.sh', id, defaults)).toMatchObject({ code: 0 });
    expect((await listed()).filter((id) => id.startsWith('waits'))).toEqual(['waits-too']);
  });

  test('the token is in no list of jobs or processes, and in no file that others can read', async () => {
    await run('./start.sh --requeue', 'secret', withInstaller('echo started; exec sleep 600'));
    await until(() => slurm.logOf('secret').includes('started'), 'the allocation to start');

    const details = await slurm.run('scontrol', 'show', 'job', '--details', await slurm.show('secret', '%i'));
    expect(details).toContain('Requeue=0');
    const processes = execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' });
    expect([details, await slurm.show('secret', '%all'), processes].join()).not.toContain(token);
    const root = dirname(slurm.env.HOME);
    const holders = execFileSync('grep', ['-rlF', '-f-', root], { input: token, encoding: 'utf8' });
    for (const path of holders.trim().split('\n')) expect(statSync(path).mode & 0o077, path).toBe(0);
    await run('./stop.sh', 'secret');
    await slurm.untilState('secret', 'CANCELLED');
  });

  test("the worker gets the allocation's end and GPUs, and not those of the shell that submits", async () => {
    const env = {
      ...withInstaller('echo "flags: $* gpus: [$CUDA_VISIBLE_DEVICES] drain: $BATON_DRAIN_SECONDS"'),
      ...{ TZ: 'Asia/Kathmandu', SLURM_TIME_FORMAT: 'relative', SLURM_JOB_END_TIME: '5' },
      ...{ CUDA_VISIBLE_DEVICES: '7', WORKER_FLAGS: '--mount /data/*' },
    };
    await run('./start.sh --time=90 --gres=gpu:2', 'limited', env);
    await run('./start.sh --time=UNLIMITED', 'unlimited', env);
    for (const id of ['limited', 'unlimited']) await slurm.untilState(id, 'COMPLETED');

    const startedAt = Date.parse(await slurm.show('limited', '%S')) / 1000;
    const rest = '--mount /data/* gpus: [0,1] drain: 40';
    expect(slurm.logOf('limited')).toContain(`--deadline ${startedAt + 90 * 60} ${rest}`);
    expect(slurm.logOf('unlimited')).toContain('/work --mount /data/* gpus: []');
  });

  test("output that was never stored is moved to the user's home, and the rest is removed", async () => {
    const killedWorker = `mkdir -p $2/kept/job-1 $2/runs/r/attempts/job-2 $2/runs/r/attempts/job-3 $2/cache/x
      touch $2/kept/job-1/model $2/runs/r/attempts/job-2/unstored; chmod 500 $2/cache; kill -KILL $$`;
    await run('./start.sh', 'killed', withInstaller(killedWorker));
    await slurm.untilState('killed', 'FAILED');

    const rescued = join(slurm.env.HOME, 'baton-slurm/killed.kept');
    expect(readdirSync(rescued)).toEqual(['job-1', 'job-2']);
    expect(existsSync(join(rescued, 'job-1/model'))).toBe(true);
    expect(readdirSync(slurm.scratch)).toEqual([]);
  });

  test('SUBMIT_SHELL leads to a shell that has none of our variables, as ssh does', async () => {
    const remote = {
      PATH: process.env.PATH,
      SUBMIT_SHELL: `env -i -C / PATH=${slurm.bin}:/usr/bin:/bin HOME=${slurm.env.HOME} bash`,
      ...withInstaller('echo "$BATON_WORKER_ID has $BATON_TOKEN"; exec sleep 600'),
    };
    await run(`./start.sh --comment "it's \\$HOME"`, 'far', remote);
    await until(() => slurm.logOf('far').includes(`far has ${token}`), 'its start');
    expect(await slurm.show('far', '%k')).toBe("it's $HOME");
    expect(await listed(remote)).toContain('far');
    await run('./stop.sh', 'far', remote);
    await slurm.untilState('far', 'CANCELLED');
  });

  test("a refusal comes in Slurm's words, and a set-up that fails starts no worker", async () => {
    const refused = await run('./start.sh --partition=nowhere', 'refused');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('Invalid partition name') });

    await run('./start.sh', 'unprepared', { NODE_SETUP: 'module-that-is-missing load python' });
    await slurm.untilState('unprepared', 'FAILED');
    expect(slurm.logOf('unprepared')).toMatch(/not found\nNODE_SETUP failed/);
  });

  test('list and stop fail while Slurm is down', async () => {
    await slurm.stop();
    const [list, stop] = await Promise.all([run('./list.sh'), run('./stop.sh', 'waits-too')]);
    expect([list.code, stop.code]).toEqual([1, 1]);
    expect(list.stderr).toContain('Unable to contact slurm controller');
  });
});
