import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { MIB } from '../../shared/runtime/units.js';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { type Cluster, startCluster, type WorkerProcess } from '../support/cluster.js';
import { buildReleases, startReleasedWorker } from '../support/release.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import {
  copyingJob,
  PROJECT_RESULT,
  projectJob,
  SECRET_JOB,
  SECRET_RESULT,
  uploadDataset,
} from './sample-jobs.js';
import { untilStored } from './until-stored.js';

/** Each attempt adds a file, keeps the earlier ones, and waits until it is moved or the gate opens. */
function relayJob(gate: Gate, fileBytes = MIB / 2) {
  const training_script = `
import json, os, signal
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
os.chdir(os.environ["OUTPUT_DIR"])
count = json.load(open("state.json"))["count"] if os.path.exists("state.json") else 0
for n in range(count): assert open(f"{n}.bin", "rb").read() == bytes([n]) * ${fileBytes}
print("found", count, flush=True)
open(f"{count}.bin", "wb").write(bytes([count]) * ${fileBytes})
with open("state.json", "w") as file: json.dump({"count": count + 1}, file)
${gate.wait}
json.dump(count + 1, open("result.json", "w"))`;
  return { training_script, checkpoint_interval_seconds: 0.5 };
}

let cluster: Cluster;
afterEach(() => cluster?.stop());

async function drain(worker: WorkerProcess) {
  await cluster.ok('POST', `/workers/${worker.id}/drain`);
  expect(await worker.exited).toMatchObject({ code: 0 });
}

describe.each(await buildReleases())('the worker of $name', (release) => {
  describe.each([
    { how: 'with the two URLs', joined: false },
    { how: 'joined', joined: true },
  ])('$how', ({ joined }) => {
    let released: WorkerProcess;
    beforeEach(async () => {
      cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
      released = await startReleasedWorker(cluster, release, { id: 'released', joined });
    });

    test('runs jobs that complete, fail and are cancelled, and they outlast the loss of Redis', async () => {
      const project = await cluster.submit(await projectJob(cluster));
      await uploadDataset(cluster, project);
      const [copy, secret, crash] = await cluster.submitBatch([
        copyingJob(project),
        SECRET_JOB,
        { training_script: 'raise SystemExit(3)' },
      ]);
      for (const id of [copy, secret, crash]) await cluster.untilJob(id);
      const cancelled = await cluster.submit(relayJob(new Gate()));
      await cluster.untilLog(cancelled, 'found 0');
      await cluster.ok('DELETE', `/jobs/${cancelled}`);
      await until(async () => (await cluster.workers())[0].jobs.length === 0, 'the script to be stopped');

      const ids = [project, copy, secret, crash, cancelled];
      const readAll = () => Promise.all(ids.map((id) => cluster.untilJob(id)));
      const expected = [
        { state: 'COMPLETED', result: PROJECT_RESULT },
        { state: 'COMPLETED', result: PROJECT_RESULT },
        { state: 'COMPLETED', result: SECRET_RESULT },
        { state: 'FAILED', error_code: 'script_failed', exit_code: 3 },
        { state: 'CANCELLED' },
      ].map((job) => ({ ...job, attempts: [{ worker_id: 'released' }] }));
      expect(await readAll()).toMatchObject(expected);

      await untilStored(cluster);
      await released.kill();
      await cluster.redis.restart({ wipe: true });
      expect(await readAll()).toMatchObject(expected);
      expect(await cluster.logs(cancelled)).toContain('found 0\n');
    });

    test("keeps its job through the loss of Redis, and passes it to today's worker and back", async () => {
      const user = await withNewToken(cluster, 'ada');
      const gate = new Gate();
      const given = { name: 'relay', group: 'team', priority: 5 };
      const id = await user.submit({ ...relayJob(gate), ...given });
      await user.untilSaved(id, 1);
      await untilStored(cluster);
      const { created_at, checkpoint_key, attempts } = await user.job(id);
      const request = await user.json('GET', `/jobs/${id}/request`);

      // The job's last record is the one that the released worker wrote with its checkpoint.
      await cluster.redis.restart({ wipe: true });
      expect(await user.untilJob(id, 'RUNNING')).toMatchObject({
        ...given,
        submitted_by: 'ada',
        created_at,
        checkpoint_key,
      });
      expect(await user.json('GET', `/jobs/${id}/request`)).toEqual(request);

      const today = await cluster.startWorker({ id: 'today' });
      await until(() => cluster.ok('POST', '/workers/released/pause'), 'the worker to be known again');
      await user.untilSaved(id, 2);
      await cluster.ok('POST', '/workers/released/resume');
      await drain(today);
      await user.untilSaved(id, 3);
      await drain(released);
      gate.open();
      await cluster.startWorker({ id: 'today-again' });
      expect(await user.untilJob(id, 'COMPLETED')).toMatchObject({
        result: 4,
        attempts: [
          { worker_id: 'released', outcome: 'drained', started_at: attempts[0].started_at },
          { worker_id: 'today', outcome: 'drained' },
          { worker_id: 'released', outcome: 'drained' },
          { worker_id: 'today-again', outcome: 'completed' },
        ],
      });
      expect((await user.logs(id)).match(/(?<=^found )\d/gm)).toEqual(['0', '1', '2', '3']);
    });

    test("passes large files to today's worker, and is given none that today's has stored", async () => {
      const gate = new Gate();
      const id = await cluster.submit(relayJob(gate, 2 * MIB));
      await cluster.untilSaved(id, 1);
      await cluster.ok('POST', '/workers/released/pause');
      const today = await cluster.startWorker({ id: 'today' });
      await cluster.untilSaved(id, 2);
      await cluster.ok('POST', '/workers/released/resume');
      await drain(today);
      const expectToWait = async (waiting: string) => {
        // It has passed over that job once it has run a later one.
        await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
        expect(await cluster.job(waiting)).toMatchObject({
          state: 'QUEUED',
          waiting_reason: expect.stringContaining('needs a newer worker, for a checkpoint of format 2'),
        });
      };
      await expectToWait(id);
      await untilStored(cluster);
      await cluster.redis.restart({ wipe: true });
      await cluster.untilJob(id, 'QUEUED');
      await expectToWait(id);

      gate.open();
      const again = await cluster.startWorker({ id: 'today-again' });
      expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({
        result: 3,
        attempts: ['released', 'today', 'today-again'].map((worker_id) => ({ worker_id })),
      });
      await drain(again);
      await expectToWait(await cluster.submit({ training_script: 'pass', depends_on: [id] }));
    });
  });

  test('is given no job that needs what it cannot do, and that job says what it waits for', async () => {
    cluster = await startCluster({ workers: 0 });
    await startReleasedWorker(cluster, release, { id: 'released' });
    const training_script = 'import os; open(os.environ["OUTPUT_DIR"] + "/model.pt", "w").write("x")';
    const plain = await cluster.submit(training_script);
    await cluster.untilJob(plain, 'COMPLETED');
    const newer = [{ auto_resume: true }, { resume_from: plain }, { resume_args: [`\${latest:*.pt}`] }];
    const ids = await cluster.submitBatch(newer.map((fields) => ({ training_script, ...fields })));
    // It has passed over those jobs once it has run a later one.
    await cluster.untilJob(await cluster.submit(training_script), 'COMPLETED');
    const waiting = await Promise.all(ids.map((id) => cluster.job(id)));
    expect(waiting).toMatchObject(
      ['auto_resume', 'resume_from', 'latest:GLOB'].map((what) => ({
        attempts: [],
        waiting_reason: expect.stringContaining(what),
      })),
    );

    await cluster.startWorker({ id: 'today' });
    for (const id of ids)
      expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({ worker_id: 'today' });
  });

  test("has its script's last output dated by the sweep", async () => {
    cluster = await startCluster({ workers: 0 });
    await startReleasedWorker(cluster, release, { id: 'released' });
    const id = await cluster.submit('import time\nwhile True: print("step"); time.sleep(0.1)');
    const first = await cluster.untilJob(id, (job) => job.last_output_at);
    await cluster.untilJob(id, (job) => job.last_output_at !== first.last_output_at);
  });

  test("gives a script no variable that today's worker does not", async () => {
    cluster = await startCluster({ workers: 0 });
    await Promise.all([
      startReleasedWorker(cluster, release, { args: ['--label', 'build=released'] }),
      cluster.startWorker({ args: ['--label', 'build=today'] }),
    ]);
    const training_script = `import json, os\njson.dump(list(os.environ), open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`;
    const request = { training_script, dataset_ref: 'data', base_model_ref: 'model' };
    const ids = await cluster.submitBatch(
      ['released', 'today'].map((build) => ({ ...request, worker_labels: { build } })),
    );
    const [released, today] = await Promise.all(ids.map((id) => cluster.untilJob(id, 'COMPLETED')));
    expect(released.result).toContain('BATON_COMMIT_FILE');
    expect(today.result).toEqual(expect.arrayContaining(released.result as string[]));
  });
});
