import { chmodSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { randomToken } from '../../../shared/contracts/ids.js';
import { type Cluster, startCluster, type WorkerProcess } from '../../support/cluster.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import { tempFolder } from '../../support/temp-folder.js';
import {
  bubblewrapWorks,
  PYTHON,
  processesWith,
  SANDBOXES,
  stubbornGrandchild,
} from '../../support/test-node.js';
import { until } from '../../support/until.js';
import { asOrdinaryUser, scratchIn } from '../../support/worker-machines.js';

const ordinaryUser = asOrdinaryUser();
const SETUPS = [
  ...SANDBOXES.map((sandbox) => ({ sandbox, user: "the test's user", wrapper: [] as string[] })),
  ...(ordinaryUser?.length && bubblewrapWorks
    ? [{ sandbox: 'bwrap', user: 'nobody', wrapper: ordinaryUser }]
    : []),
];
const WORKER_ONLY = { RANK: '0', SLURM_JOB_ID: 'hush', AWS_SECRET_ACCESS_KEY: 'hush', BATON_TOKEN: 'hush' };

/** On SIGTERM it asks its child for one more batch, saves, and exits 0. Resumed, it prints the save. */
const SAVES_ON_SIGTERM = `
import os, pathlib, signal, subprocess, sys, time
save = pathlib.Path(os.environ["OUTPUT_DIR"], "save")
if os.environ.get("BATON_RESUMED"):
    sys.exit(print("resumed with", save.read_text()))
loader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def on_sigterm(*_):
    save.write_bytes(loader.communicate(b"the last batch")[0])
    sys.exit(0)
signal.signal(signal.SIGTERM, on_sigterm)
print("training")
${WAIT_FOR_SIGNAL}`;

describe.each(SETUPS)('with sandbox $sandbox, as $user', ({ sandbox, wrapper }) => {
  let cluster: Cluster;
  let worker: WorkerProcess;
  beforeAll(async () => {
    const python = wrapper.length ? '/usr/bin/python3' : PYTHON;
    const env = { BATON_SANDBOX: sandbox, BATON_PYTHON: python, BATON_STOP_GRACE_SECONDS: '0.3' };
    cluster = await startCluster({ serves: 0, workers: 0, env });
    const workDir = tempFolder();
    for (const folder of [workDir, fileURLToPath(cluster.storeUrl)]) chmodSync(folder, 0o777);
    [worker] = await Promise.all([
      cluster.startWorker({ workDir, wrapper, env: WORKER_ONLY }),
      cluster.startServe({ wrapper }),
    ]);
  });
  afterAll(() => cluster.stop());

  async function jobWithGrandchild() {
    const mark = randomToken();
    const id = await cluster.submit({
      training_script: `${stubbornGrandchild(mark)}signal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(600)`,
      max_worker_losses: 0,
    });
    await until(() => processesWith(mark).length === 1, 'the grandchild');
    return { id, mark };
  }

  test("the job sees none of the worker's rank, scheduler variables or credentials", async () => {
    const id = await cluster.submit({ command: ['env'] });
    await cluster.untilJob(id, 'COMPLETED');
    const log = await cluster.logs(id);
    expect(log).toContain(`JOB_ID=${id}`);
    expect(log).not.toMatch(/hush|^RANK=|redis:|BATON_STORE/m);
    expect((await cluster.workers())[0]?.sandbox).toBe(sandbox);
  });

  test('on a hand-off the handler still has its child, and its exit 0 is no completion', async () => {
    const id = await cluster.submit(SAVES_ON_SIGTERM);
    await cluster.untilLog(id, /^training/m);
    await cluster.ok('POST', `/workers/${worker.id}/pause`);
    await cluster.untilJob(id, 'QUEUED');
    await cluster.ok('POST', `/workers/${worker.id}/resume`);
    const job = await cluster.untilJob(id, 'COMPLETED');
    expect(job.attempts.map((attempt) => attempt.outcome)).toEqual(['drained', 'completed']);
    expect(await cluster.logs(id)).toContain('resumed with the last batch');
  });

  test('after a cancel, a grandchild that left the session is gone before the slot is used again', async () => {
    const { id, mark } = await jobWithGrandchild();
    const next = await cluster.submit({ command: ['sleep', '600'] });
    await cluster.ok('DELETE', `/jobs/${id}`);
    await cluster.untilJob(next, (job) => job.attempts[0]?.script_started_at);
    expect(processesWith(mark)).toEqual([]);
    await cluster.ok('DELETE', `/jobs/${next}`);
  });

  test('a setup command installs into an environment of its own, and read-only folders are cleaned up', async () => {
    const id = await cluster.submit({
      setup_command: 'echo "WORD = 7" > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/made.py"',
      training_script: 'import made, os; os.makedirs("a/b"); os.chmod("a", 0); print("word", made.WORD)',
    });
    await cluster.untilJob(id, 'COMPLETED');
    expect(await cluster.logs(id)).toContain('word 7');
    await until(() => scratchIn(worker.workDir).length === 0, 'the clean-up');
  });

  test('when only the worker is killed, every descendant dies, and its next run cleans up', async () => {
    const { id, mark } = await jobWithGrandchild();
    await worker.kill();
    await until(() => processesWith(mark).length === 0, 'the grandchild to die');
    await until(() => processesWith(worker.workDir).length === 0, 'the script and the supervisors to die');
    expect(scratchIn(worker.workDir)).not.toEqual([]);
    worker = await worker.restart();
    expect((await cluster.untilJob(id)).error_code).toBe('worker_lost');
    await until(() => scratchIn(worker.workDir).length === 0, 'the clean-up');
  });
});
