// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { tarOf, writeWheel, zipOf } from '../../support/archives.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { fakeGpus } from '../../support/fake-gpus.js';
import { tempFolder } from '../../support/temp-folder.js';
import { PYTHON, SANDBOXES } from '../../support/test-node.js';
import { until } from '../../support/until.js';

const machine = fakeGpus([{}, {}, {}]);
const mount = tempFolder({ 'models/base/config': 'mounted' });
const wheels = tempFolder();
let cluster: Cluster;
beforeAll(async () => {
  writeWheel(wheels, 'alpha', 'WORD = "installed"');
  cluster = await startCluster({
    workers: 0,
    env: { BATON_PYTHON: PYTHON, BATON_SANDBOX: SANDBOXES.at(-1) },
  });
  await cluster.startWorker({
    args: ['--mount', mount],
    env: { ...machine.env, PIP_NO_INDEX: '1', PIP_FIND_LINKS: wheels },
  });
});
afterAll(() => cluster.stop());

async function blob(filename: string, body: Buffer): Promise<string> {
  const response = await cluster.fetch(`/blobs/${sha256Hex(body)}?filename=${filename}`, {
    method: 'PUT',
    body,
  });
  expect(response.ok).toBe(true);
  return `sha256:${sha256Hex(body)}`;
}

async function logsOf(jobs: JobRequest[]): Promise<string[]> {
  const ids = await cluster.submitBatch(jobs);
  for (const id of ids) await cluster.untilJob(id, 'COMPLETED');
  return Promise.all(ids.map((id) => cluster.logs(id)));
}

test('a project runs with its requirements, dataset and base model, which its jobs share', async () => {
  const train = 'import alpha, sys\nprint("got", alpha.WORD, *(open(path).read() for path in sys.argv[1:]))';
  const request: JobRequest = {
    code_ref: await blob('project.tar.gz', tarOf({ 'src/train.py': train })),
    command: ['python', 'src/train.py', '${DATASET_PATH}/rows/a.csv', '${BASE_MODEL_PATH}/config', 'note'],
    requirements: 'alpha',
    setup_command: 'printf "$NOTE" > note',
    env: { NOTE: 'set-up' },
    dataset_type: 'object_store',
    dataset_ref: await blob('set.zip', zipOf({ 'rows\\a.csv': 'unpacked' })),
    base_model_type: 'path',
    base_model_ref: join(mount, 'models/base'),
  };
  const logs = await logsOf(Array(4).fill(request));
  for (const log of logs) expect(log).toContain('got installed unpacked mounted set-up');
  expect(logs.filter((log) => log.includes('Installing the requirements'))).toHaveLength(1);
  expect(logs.filter((log) => log.includes('Unpacking dataset set.zip'))).toHaveLength(1);
});

test('a URL that 12 jobs share is fetched once', async () => {
  let requests = 0;
  const server = createServer((_, response) => response.end(`rows ${++requests}`));
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const dataset_ref = `http://127.0.0.1:${(server.address() as { port: number }).port}/rows.csv`;
  const logs = await logsOf(
    Array(12).fill({ command: ['cat', '${DATASET_PATH}'], dataset_type: 'url', dataset_ref }),
  );
  expect(logs.filter((log) => log.includes('rows 1'))).toHaveLength(12);
  expect(requests).toBe(1);
});

test('an uploaded archive that escapes its folder fails the job, and not the worker', async () => {
  const id = await cluster.submit({ command: ['true'], dataset_type: 'object_store' });
  await cluster.fetch(`/jobs/${id}/upload?filename=set.tgz`, {
    method: 'POST',
    body: tarOf({ '../a': 'x' }),
  });
  expect(await cluster.untilJob(id)).toMatchObject({
    error_code: 'input_lost',
    error: `input lost: dataset set.tgz: the archive's entry "../a" escapes its folder`,
  });
  expect(await logsOf([{ command: ['echo', 'next'] }])).toEqual([expect.stringContaining('next')]);
});

test("a job reads its dependency's output", async () => {
  const [, log] = await logsOf([
    { command: ['sh', '-c', 'echo weights > output/model'] },
    { command: ['sh', '-c', 'cat "$INPUTS_DIR"/*/model'], depends_on: [0] },
  ]);
  expect(log).toContain('weights');
});

test('jobs on one worker get separate GPUs and ports, and none that somebody else uses', async () => {
  machine.set([{}, { process: 'python', usedMib: 5000 }, {}]);
  await until(async () => (await cluster.workers())[0]?.gpus[1]?.skipped, 'GPU 1 to be skipped');
  const training_script = `
import os, socket, time
server = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
print("has", os.environ["CUDA_VISIBLE_DEVICES"], "listening")
time.sleep(600)`;
  const ids = await cluster.submitBatch(Array(3).fill({ training_script, gpus: 1 }));
  const gpuOf = async (id = '') => /^has (.*) listening/m.exec(await cluster.untilLog(id, 'listening'))?.[1];
  expect([await gpuOf(ids[0]), await gpuOf(ids[1])].sort()).toEqual(['0', '2']);
  expect((await cluster.job(ids[2] ?? '')).state).toBe('QUEUED');
  machine.set([{}, {}, {}]);
  expect(await gpuOf(ids[2])).toBe('1');
});
