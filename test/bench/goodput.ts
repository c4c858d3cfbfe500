import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.js';
import { onCluster, report, rounded, stamps } from './figures.js';
import { linePlot } from './line-plot.js';

type Fault = 'kill' | 'freeze' | 'drain';

const TARGETS = { kill: 90, freeze: 85, drain: 97 };
const BASELINE = { BATON_HEARTBEAT_SECONDS: '10', BATON_MIN_LEASE_SECONDS: '60', BATON_LEASE_SECONDS: '60' };

/** Its steps sleep, as they would wait for a GPU, so that many runs can share the machine. It has no SIGTERM handler. */
const SCRIPT = `
import os, time
path = os.environ["OUTPUT_DIR"] + "/weights"
weights = os.urandom(16 << 20)
step = int(open(path, "rb").read(10)) if os.path.exists(path) else 0
print("trained", step / 10)
while True:
    time.sleep(0.1)
    step += 1
    if step % 20 == 0:
        with open(path, "wb") as file:
            file.write(b"%10d" % step)
            file.write(weights)
    if step % 5 == 0:
        print("trained", step / 10)
`;

interface Run {
  fault: Fault;
  perMinute: number;
}

const pairOf = ({ fault, perMinute }: Run) => `${fault}-${perMinute}`;

async function startPair(cluster: Cluster, run: Run) {
  for (const side of 'ab')
    await cluster.startWorker({ id: `${pairOf(run)}-${side}`, args: ['--label', `pair=${pairOf(run)}`] });
}

/** How far one job gets, on two workers of its own, while the one that holds it meets faults. */
async function progress(cluster: Cluster, run: Run, request: object, minutes: number) {
  const { fault, perMinute } = run;
  const id = await cluster.submit({
    training_script: SCRIPT,
    worker_labels: { pair: pairOf(run) },
    max_worker_losses: 99,
    ...request,
  });
  const started = performance.now();
  const atMinute = (minute: number) => sleep(Math.max(0, started + minute * 60_000 - performance.now()));

  async function strike(count: number) {
    // Spread evenly, and at different moments between two saves.
    await atMinute((count + 0.5) / perMinute + ((count * 0.37) % 1) / 30);
    const job = await cluster.job(id);
    if (job.state !== 'RUNNING') return;
    const worker = cluster.worker(job.worker_id);
    if (fault === 'freeze') {
      worker.freeze();
      await cluster.untilJob(id, ({ attempts }) => attempts[job.epoch - 1].outcome, 120_000);
    } else {
      await (fault === 'kill' ? worker.kill() : worker.terminate());
    }
    await cluster.untilJob(id, ({ epoch }) => epoch > job.epoch, 120_000);
    await worker.restart();
  }
  const striking = (async () => {
    for (let count = 0; count < Math.round(minutes * perMinute); count++) await strike(count);
  })();
  // The last one is cut short when the cluster stops.
  striking.catch(() => {});
  await atMinute(minutes);
  return stamps(await (await cluster.fetch(`/jobs/${id}/logs?follow=false&tail=20`)).text(), 'trained').at(
    -1,
  );
}

const FAULTS: Fault[] = ['kill', 'freeze', 'drain'];
const BASELINE_REQUEST = { checkpoint_mode: 'interval', checkpoint_interval_seconds: 300 };

/** Each run's goodput in percent, beside a job that meets no fault. More runs at once would overload two cores. */
function goodputs(runs: Run[], minutes: number, env: NodeJS.ProcessEnv = {}, request: object = {}) {
  const all: Run[] = [{ fault: 'kill', perMinute: 0 }, ...runs];
  return onCluster({ workers: 0, env }, async (cluster) => {
    for (const run of all) await startPair(cluster, run);
    const [uninterrupted, ...trained] = await Promise.all(
      // Staggered, so that their faults do not coincide.
      all.map((run, place) => sleep(place * 6500).then(() => progress(cluster, run, request, minutes))),
    );
    return runs.map((run, n) => ({ ...run, percent: (100 * trained[n]) / uninterrupted }));
  });
}

export async function goodput({ minutes, plot }: { minutes: number; plot?: string }) {
  const series: Record<string, [number, number][]> = {};
  async function measure(name: 'defaults' | 'baseline', perMinute: number) {
    const runs = FAULTS.map((fault) => ({ fault, perMinute }));
    // Every rate meets the same number of faults.
    const length = minutes / perMinute;
    const results = await (name === 'baseline'
      ? goodputs(runs, length, BASELINE, BASELINE_REQUEST)
      : goodputs(runs, length));
    for (const { fault, percent } of results) {
      series[`${name}, ${fault}s`] ??= [[0, 100]];
      series[`${name}, ${fault}s`].push([perMinute, percent]);
      const target = name === 'defaults' && perMinute === 1 ? TARGETS[fault] : undefined;
      report(
        `Goodput over ${rounded(length)} min, ${name}, ${perMinute} ${fault} a minute`,
        `${rounded(percent)}%`,
        target && `${target}%`,
        percent >= target,
      );
    }
  }
  await measure('defaults', 1);
  // The baseline rarely uploads anything, which leaves room for a second cluster.
  await Promise.all([measure('defaults', 3), measure('baseline', 1)]);
  if (plot)
    writeFileSync(
      plot,
      linePlot({ title: 'Goodput against failure rate', across: 'faults a minute', most: 3, series }),
    );
}
