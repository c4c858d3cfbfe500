// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way

import { expect, onTestFinished, test } from 'vitest';
import { randomToken, sha256Hex } from '../../shared/contracts/ids.js';
import { tarOf } from '../support/archives.js';
import { startCluster } from '../support/cluster.js';
import { fakeGpus } from '../support/fake-gpus.js';
import { processesWith, SANDBOXES } from '../support/test-node.js';
import { until } from '../support/until.js';
import { hasPrivateNetwork } from './private-network.js';
import { frameworksPython } from './python.js';
import { FAULTS } from './weights.js';

const PATIENCE_MS = 600_000;

/** The first attempt trains until it is told to stop, and needs its loaders to save. The second goes on for five steps. */
const TRAIN = `
import os, signal, sys, time
import torch, torch.distributed as dist

stop = torch.zeros(1)
signal.signal(signal.SIGTERM, lambda *_: stop.fill_(1))
batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=2))
dist.init_process_group("gloo")
path, resumed = os.path.join(sys.argv[1], "state.pt"), "--resume" in sys.argv
state = torch.load(path) if resumed else {"step": 0, "total": torch.zeros(1)}
last = state["step"] + 5 if resumed else None
while state["step"] != last:
    both = torch.cat([torch.tensor([dist.get_rank() + 1.0]), stop])
    dist.all_reduce(both)
    state["step"] += 1
    state["total"] += both[0]
    if state["step"] == 3 and dist.get_rank() == 0:
        print("training with", os.environ["MASTER_PORT"], os.environ["CUDA_VISIBLE_DEVICES"])
    if both[1]:
        break
    time.sleep(0.05)
for _ in range(10):
    next(batches)
if dist.get_rank() == 0:
    torch.save(state, path)
    print("saved", state["step"], int(state["total"]))
dist.destroy_process_group()
`;

test.runIf(hasPrivateNetwork()).each(FAULTS > 1 ? SANDBOXES : SANDBOXES.slice(-1))(
  'two torchrun jobs share a worker, and survive its drain (sandbox %s)',
  async (sandbox) => {
    const env = {
      BATON_PYTHON: await frameworksPython(),
      BATON_SANDBOX: sandbox,
      BATON_DRAIN_SECONDS: '120',
    };
    const cluster = await startCluster({ workers: 0, env });
    onTestFinished(() => cluster.stop());
    const startWorker = () => cluster.startWorker({ env: fakeGpus([{}, {}, {}, {}]).env });
    const first = await startWorker();
    const project = tarOf({ 'train.py': TRAIN });
    await cluster.fetch(`/blobs/${sha256Hex(project)}?filename=project.tgz`, {
      method: 'PUT',
      body: project,
    });
    const mark = randomToken();
    const request = {
      code_ref: `sha256:${sha256Hex(project)}`,
      command: ['torchrun', '--nproc-per-node', '2', 'train.py', '${OUTPUT_DIR}', mark],
      resume_args: ['--resume'],
      env: { GLOO_SOCKET_IFNAME: 'lo' },
      gpus: 2,
    };
    const ids = await cluster.submitBatch([request, request]);

    const [a, b] = await Promise.all(
      ids.map((id) =>
        until(async () => /training with (\d+) (\S+)/.exec(await cluster.logs(id)), 'training', PATIENCE_MS),
      ),
    );
    expect(a?.[1]).not.toBe(b?.[1]);
    expect([a?.[2], b?.[2]].sort()).toEqual(['0,1', '2,3']);

    expect((await first.terminate()).code).toBe(0);
    expect(processesWith(mark)).toEqual([]);
    await startWorker();
    for (const id of ids) {
      const job = await cluster.untilJob(id, 'COMPLETED', PATIENCE_MS);
      expect(job.attempts.map((attempt) => attempt.outcome)).toEqual(['drained', 'completed']);
      const saves = [...(await cluster.logs(id)).matchAll(/saved (\d+) (\d+)/g)].map((save) =>
        save.slice(1).map(Number),
      );
      const drainedAt = saves[0]?.[0] ?? 0;
      expect(saves).toEqual([drainedAt, drainedAt + 5].map((step) => [step, 3 * step]));
    }
  },
);
