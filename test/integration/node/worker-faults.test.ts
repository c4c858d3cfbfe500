import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../../infra/local/ports.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { MIB } from '../../../shared/runtime/units.js';
import { zipOf } from '../../support/archives.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';
import { PYTHON, SANDBOXES } from '../../support/test-node.js';
import { until } from '../../support/until.js';
import { scratchIn, withMemoryLimit, withSmallDisk } from '../../support/worker-machines.js';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({
    workers: 0,
    env: { BATON_SANDBOX: SANDBOXES.at(-1) },
  });
});
afterEach(() => Promise.all(cluster.workerProcesses.map((worker) => worker.terminate())));
afterAll(() => cluster.stop());

const run = async (request: JobRequest | string) => cluster.untilJob(await cluster.submit(request));
const runMany = async (count: number, request: JobRequest) =>
  Promise.all(
    (await cluster.submitBatch(Array(count).fill(request))).map((id) =>
      cluster.json<{ state: string; attempts: { worker_id: string; outcome: string }[] }>(
        'GET',
        `/jobs/${id}?wait=100`,
      ),
    ),
  );
const described = async (id: string) => (await cluster.workers()).find((worker) => worker.worker_id === id);
const untilWorker = (id: string, state: string) =>
  until(async () => {
    const worker = await described(id);
    return worker?.state === state && worker;
  }, `worker ${id} to be ${state}`);

test('a worker that loses its Python is set aside, costs no job anything, and comes back', async () => {
  const python = join(tempFolder(), 'python');
  symlinkSync(PYTHON, python);
  const [broken] = await Promise.all([
    cluster.startWorker({ env: { BATON_PYTHON: python } }),
    cluster.startWorker(),
  ]);
  rmSync(python);
  const jobs = await runMany(20, { training_script: 'pass', max_worker_losses: 0 });
  expect(jobs.map((job) => job.state)).toEqual(Array(20).fill('COMPLETED'));
  const onBroken = jobs.flatMap((job) => job.attempts).filter((attempt) => attempt.worker_id === broken.id);
  expect(new Set(onBroken.map((attempt) => attempt.outcome))).toEqual(new Set(['released']));
  expect((await untilWorker(broken.id, 'set_aside')).problem).toMatch(/no usable Python/);
  symlinkSync(PYTHON, python);
  await untilWorker(broken.id, 'idle');
});

test('jobs that fail everywhere set nobody aside, and 30 jobs leave no scratch', async () => {
  const workers = await Promise.all([cluster.startWorker(), cluster.startWorker()]);
  const failed = [
    ...(await runMany(10, { training_script: 'raise ValueError' })),
    ...(await runMany(5, { command: ['no-such-program'] })),
    ...(await runMany(5, {
      command: ['true'],
      dataset_type: 'url',
      dataset_ref: `${cluster.url}/no-such-file`,
    })),
  ];
  expect(failed.map((job) => [job.state, job.attempts.length])).toEqual(Array(20).fill(['FAILED', 1]));
  const passed = await runMany(10, { command: ['sh', '-c', 'echo a | tee a output/a'] });
  expect(passed.filter((job) => job.state === 'COMPLETED')).toHaveLength(10);
  for (const worker of workers) {
    expect((await untilWorker(worker.id, 'idle')).problem).toBeNull();
    await until(() => scratchIn(worker.workDir).length === 0, 'the clean-up');
  }
});

test("an input's host that is closed or silent fails its job alone", async () => {
  const sockets: Socket[] = [];
  const silent = createServer((socket) => sockets.push(socket.on('error', () => {})));
  await new Promise<void>((resolve) => silent.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void silent.close());
  await cluster.startWorker({ args: ['--slots', '3'], env: { BATON_CONNECT_TIMEOUT_SECONDS: '0.7' } });
  const from = (port: number) =>
    run({ command: ['true'], dataset_type: 'url', dataset_ref: `http://127.0.0.1:${port}/set.csv` });
  const [closed, unanswered, other] = await Promise.all([
    from((await reservePort()).port),
    from((silent.address() as { port: number }).port),
    run('pass'),
  ]);
  expect(closed).toMatchObject({
    error_code: 'input_lost',
    error: expect.stringMatching(/input lost: .*set.csv.*ECONNREFUSED/),
  });
  expect(unanswered).toMatchObject({
    error_code: 'input_lost',
    error: expect.stringMatching(/set.csv.*does not answer/),
  });
  expect([other.state, unanswered.attempts.length]).toEqual(['COMPLETED', 1]);
});

const memoryLimit = withMemoryLimit(400);
test.runIf(memoryLimit).each(SANDBOXES)(
  'only a script killed for memory is out_of_memory (sandbox %s)',
  async (sandbox) => {
    const worker = await cluster.startWorker({
      wrapper: memoryLimit ?? [],
      args: ['--slots', '2', '--sandbox', sandbox],
    });
    expect((await described(worker.id))?.ram_gb).toBe(0.4);
    const hog = 'kept = [b"x" * 2**24 for _ in range(100)]';
    expect(await run(hog)).toMatchObject({ error_code: 'out_of_memory', exit_code: 137 });
    const parent = `import subprocess, sys; subprocess.run([sys.executable, "-c", '${hog}'], check=True)`;
    expect(await run(parent)).toMatchObject({ error_code: 'out_of_memory', exit_code: 1 });
    expect(await run('import os; os.kill(os.getpid(), 9)')).toMatchObject({
      error_code: 'script_failed',
      error: expect.stringContaining('SIGKILL'),
    });
    expect(await run('pass')).toMatchObject({ state: 'COMPLETED', worker_id: worker.id });
  },
);

const workDir = tempFolder();
const smallDisk = withSmallDisk(workDir, 48);
test.runIf(smallDisk)(
  'a job that fills the disk fails; a disk that others fill sets the worker aside',
  async () => {
    const worker = await cluster.startWorker({ workDir, wrapper: smallDisk ?? [] });
    const fill = 'head -c 100000000 /dev/zero > big';
    const noSpace = {
      error: expect.stringContaining('No space left on device'),
      attempts: [expect.anything()],
    };
    expect(await run({ command: ['sh', '-c', fill] })).toMatchObject({
      error_code: 'script_failed',
      ...noSpace,
    });
    expect(await run({ command: ['true'], setup_command: fill })).toMatchObject({
      error_code: 'setup_failed',
      ...noSpace,
    });

    const bomb = await cluster.submit({ command: ['true'], dataset_type: 'object_store' });
    await cluster.fetch(`/jobs/${bomb}/upload?filename=a.zip`, {
      method: 'POST',
      body: zipOf({ a: { zeros: 60 * MIB } }),
    });
    expect(await cluster.untilJob(bomb)).toMatchObject({
      error_code: 'input_lost',
      error: expect.stringContaining('outgrows the disk'),
    });

    const foreign = `/proc/${worker.pid}/root${workDir}/foreign`;
    expect(() => writeFileSync(foreign, Buffer.alloc(48 * MIB))).toThrow(/ENOSPC/);
    const id = await cluster.submit({ training_script: 'pass', max_worker_losses: 0 });
    expect((await untilWorker(worker.id, 'set_aside')).problem).toMatch(/the disk is full/);
    rmSync(foreign);
    await cluster.untilJob(id, 'COMPLETED');
  },
);
