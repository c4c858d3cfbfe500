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

/** How far one job gets, on two workers of its own, while the one that holds it meets faults. */
async function progress(
  cluster: Cluster,
  { fault, perMinute }: Run,
  request: object,
  minutes: number,
  ready: () => Promise<void>,
) {
  const pair = `${fault}-${perMinute}`;
  for (const side of 'ab')
    await cluster.startWorker({ id: `${pair}-${side}`, args: ['--label', `pair=${pair}`] });
  await ready();
  const id = await cluster.submit({
    training_script: SCRIPT,
    worker_labels: { pair },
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
    for (let count = 0; count < Math.floor(minutes * perMinute); count++) await strike(count);
  })();
  // The last one is cut short when the cluster stops.
  striking.catch(() => {});
  await atMinute(minutes);
  return stamps(await (await cluster.fetch(`/jobs/${id}/logs?follow=false&tail=20`)).text(), 'trained').at(
    -1,
  );
}

function runsAt(rates: number[]): Run[] {
  return (['kill', 'freeze', 'drain'] as const).flatMap((fault) =>
    rates.map((perMinute) => ({ fault, perMinute })),
  );
}

export async function goodput({ minutes, plot }: { minutes: number; plot?: string }) {
  const tuned = [{ fault: 'kill', perMinute: 0 } as Run, ...runsAt([1, 3])];
  const plain = [{ fault: 'kill', perMinute: 0.1 } as Run, ...runsAt([1])];
  const waiting: (() => void)[] = [];
  const ready = () =>
    new Promise<void>((go) => {
      if (waiting.push(go) === tuned.length + plain.length)
        waiting.forEach((each, place) => void setTimeout(each, place * 180));
    });
  const all = (runs: Run[], env: NodeJS.ProcessEnv, request: object) =>
    onCluster({ workers: 0, env }, (cluster) =>
      Promise.all(runs.map((each) => progress(cluster, each, request, minutes, ready))),
    );
  const [[uninterrupted, ...byDefault], byBaseline] = await Promise.all([
    all(tuned, {}, {}),
    all(plain, BASELINE, { checkpoint_mode: 'interval', checkpoint_interval_seconds: 300 }),
  ]);

  const series: Record<string, [number, number][]> = {};
  const record = (name: string, { fault, perMinute }: Run, trained: number, target?: number) => {
    const percent = (100 * trained) / uninterrupted;
    series[`${name}, ${fault}s`] = [...(series[`${name}, ${fault}s`] ?? [[0, 100]]), [perMinute, percent]];
    report(
      `Goodput over ${minutes} min, ${name}, ${perMinute} ${fault} a minute`,
      `${rounded(percent)}%`,
      target && `${target}%`,
      percent >= target,
    );
  };
  for (const [n, each] of tuned.slice(1).entries())
    record('defaults', each, byDefault[n], each.perMinute === 1 ? TARGETS[each.fault] : undefined);
  for (const [n, each] of plain.entries()) record('baseline', each, byBaseline[n]);
  if (plot)
    writeFileSync(
      plot,
      linePlot({ title: 'Goodput against failure rate', across: 'faults a minute', most: 3, series }),
    );
}
