import { delimiter, dirname } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { startNetwork } from './networks.js';
import { type PoolEdits, startHeadWith } from './ready-pool.js';
import { Gate } from './scripts.js';
import { type SlurmOptions, startSlurm } from './slurm.js';
import { until } from './until.js';

const LAST_STEP = 5000;

/** Saves only on SIGTERM, so a step is repeated unless each hand-off worked. It hurries to its end once the gate is open. */
const countingScript = (gate: Gate) => `
import json, os, signal, sys, time
os.chdir(os.environ["OUTPUT_DIR"])
count = json.load(open("count.json")) if os.path.exists("count.json") else 0
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
print("starting after", count)
while count < ${LAST_STEP} and not signals:
    count += 1
    print("step", count)
    if not os.path.exists(${JSON.stringify(gate.path)}):
        time.sleep(0.25)
if signals:
    time.sleep(1)  # A save takes time.
json.dump(count, open("count.json", "w"))
`;

/** Real Slurm, and a head with the ready pool for it, until the test ends. */
export async function startSlurmPool(options: SlurmOptions & Partial<PoolEdits> & { alsoOnPath?: string }) {
  const gate = new Gate();
  const network = await startNetwork();
  const slurm = await startSlurm(network, options);
  const head = await startHeadWith('slurm', network, {
    ...options,
    env: {
      ...slurm.env,
      PATH: [options.alsoOnPath ?? [], slurm.env.PATH].flat().join(delimiter),
      NODE_SETUP: `TMPDIR=${slurm.scratch}`,
      WORKER_FLAGS: `--mount ${dirname(gate.path)}`,
      ...options.env,
    },
  });
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(slurm.allLogs());
    await head.stop();
    await Promise.all([slurm.stop(), network.stop()]);
  });

  /** Waits until the script of a job's attempt has printed `text`, and gives the allocation that it runs in. */
  async function untilPrinted(id: string, epoch: number, text: string): Promise<string> {
    const hasPrinted = async () => (await head.logs(id)).split(text).length > epoch;
    await until(hasPrinted, `attempt ${epoch} to start`, 180_000);
    return (await head.job(id)).attempts[epoch - 1]?.worker_id as string;
  }

  async function submitCount() {
    const id = await head.submit(countingScript(gate));
    return {
      id,
      untilAttempt: (epoch: number) => untilPrinted(id, epoch, 'starting after'),
      /** Lets it finish, and checks that it took each step once. */
      async expectExactEnd() {
        gate.open();
        const job = await head.untilJob(id, 'COMPLETED', 180_000);
        const steps = (await head.logs(id)).match(/(?<=^step )\d+$/gm)?.map(Number);
        expect(steps).toEqual(Array.from({ length: LAST_STEP }, (_, at) => at + 1));
        return job;
      },
    };
  }
  return { slurm, head, gate, untilPrinted, submitCount };
}
