import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { buildReleases, TODAY } from '../support/release.js';
import { Gate } from '../support/scripts.js';
import { tempFolder } from '../support/temp-folder.js';
import { runProgram } from './run-program.js';

// The commands and the program below are written against the first release. Add to them, but change nothing that is there.

const SQUARE = `
import json, os
x = json.loads(os.environ["TRAINING_CONFIG"])["x"]
print("squaring", x)
data = open(os.environ["DATASET_PATH"]).read() if "DATASET_PATH" in os.environ else None
json.dump([x * x, data], open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`;
const FILES = { 'project/square.py': SQUARE, 'data.txt': 'rows' };

const PROGRAM = `
import { readFileSync } from 'node:fs';
import { ApiError, Baton, JobError, WaitTimeout } from 'baton-grid';

const baton = new Baton();
const seen = {};
const request = {
  code_ref: await baton.uploadProject('project'),
  command: ['python', 'square.py'],
  dataset_type: 'object_store',
  dataset_ref: await baton.uploadInput('data.txt'),
  group: 'squares',
};
const jobs = await baton.map(request, [{ x: 2 }, { x: 3 }]);
seen.results = await Promise.all(jobs.map((job) => job.result()));
seen.completed = (await baton.group('squares').wait()).counts.COMPLETED;
seen.listed = (await baton.jobs({ group: 'squares', state: 'COMPLETED' })).length;
seen.printed = [];
for await (const { source, text } of jobs[0].logs()) if (source === 'stdout') seen.printed.push(text);
await jobs[1].download('out', { checkpoint: (await jobs[1].checkpoints())[0].id });
seen.downloaded = readFileSync('out/result.json', 'utf8');

const stuck = await baton.submit({ training_script: 'pass', gpus: 64 });
seen.timedOut = await stuck.wait({ timeoutSeconds: 0.01 }).catch((error) => error instanceof WaitTimeout);
await stuck.cancel();
seen.cancelled = await stuck.result().catch((error) => error instanceof JobError && error.job.state);
await stuck.retry();
seen.retried = (await stuck.status()).state;
await jobs[0].purge();
seen.purged = await jobs[0].status().catch((error) => error instanceof ApiError && [error.status, error.code]);

const driver = await baton.driver({ group: 'search' });
const [trial] = await driver.map(request, [{ x: 4 }]);
seen.trial = await trial.result();
await driver.leave();
seen.workers = (await baton.workers()).map((worker) => worker.worker_id);
console.log(JSON.stringify(seen));`;

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  await cluster.startWorker({ args: ['--slots', '2'] });
});
afterAll(() => cluster?.stop());

// Today's build is among them, because users upgrade the package under their programs too.
const builds = [...(await buildReleases()), TODAY].map((build, index) => ({ ...build, index }));

describe.each(builds)("against today's control plane, $name", (build) => {
  const { main, index } = build;

  test('has a command line that works', async () => {
    const gate = new Gate();
    const cwd = tempFolder({ ...FILES, 'wait.py': gate.wait, 'crash.py': 'raise SystemExit(7)' });
    let token = ADMIN_TOKEN;
    const run = (line: string) => cluster.cli(line.split(' '), { main, cwd, env: { BATON_TOKEN: token } });
    async function stdoutOf(line: string): Promise<string> {
      const { code, stdout, stderr } = await run(line);
      expect(code, `baton ${line}: ${stderr}`).toBe(0);
      return stdout;
    }
    const jsonOf = async (line: string) => JSON.parse(await stdoutOf(`${line} --json`));

    await stdoutOf('workers cordon w1');
    expect(await stdoutOf('workers')).toMatch(/w1 +cordoned/);
    await stdoutOf('workers resume w1');
    token = (await stdoutOf(`tokens create cli-${index}`)).trim();

    const square = 'run project --name square -c x=5 --dataset data.txt -o first -- python square.py';
    expect(await stdoutOf(square)).toBe('squaring 5\n');
    expect(await jsonOf('status square')).toMatchObject({ state: 'COMPLETED', result: [25, 'rows'] });
    expect(await stdoutOf('status square')).toContain('COMPLETED');
    expect(await stdoutOf('logs square')).toContain('squaring 5\n');
    await stdoutOf('download square second');
    for (const output of ['first', 'second'])
      expect(readFileSync(join(cwd, output, 'result.json'), 'utf8')).toBe('[25, "rows"]');
    expect(await run('run crash.py')).toMatchObject({ code: 7 });

    await stdoutOf('submit project/square.py --sweep x=1,2 --group sweep');
    await stdoutOf('wait --group sweep');
    const { jobs } = await jsonOf('ls --group sweep');
    expect(jobs.map(({ result }) => result[0]).sort()).toEqual([1, 4]);

    const id = (await stdoutOf('submit wait.py')).trim();
    expect(await stdoutOf('ls')).toContain(id);
    await stdoutOf(`cancel ${id}`);
    expect(await cluster.job(id)).toMatchObject({ state: 'CANCELLED' });
    gate.open();
    await stdoutOf(`retry ${id}`);
    await stdoutOf(`wait ${id}`);
    await stdoutOf(`purge ${id}`);
    expect((await cluster.fetch(`/jobs/${id}`)).status).toBe(404);
  });

  test('has a client that works', async () => {
    const { token } = await withNewToken(cluster, `client-${index}`);
    const env = { BATON_URL: cluster.url, BATON_TOKEN: token };
    expect(await runProgram(build, PROGRAM, { files: FILES, env })).toEqual({
      results: [
        [4, 'rows'],
        [9, 'rows'],
      ],
      completed: 2,
      listed: 2,
      printed: ['squaring 2'],
      downloaded: '[9, "rows"]',
      timedOut: true,
      cancelled: 'CANCELLED',
      retried: 'QUEUED',
      purged: [404, 'job_not_found'],
      trial: [16, 'rows'],
      workers: ['w1'],
    });
  });
});
