import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';
import { toolPath } from '../support/tools.js';
import {
  completed,
  median,
  memoryMib,
  onCluster,
  PYTHON,
  repeat,
  report,
  reportGrowth,
  rounded,
  run,
  spread,
  stamps,
  timed,
} from './figures.js';

const S5CMD = { title: 's5cmd', programs: ['s5cmd'], condaPackage: 's5cmd' };

/** No two stretches of the file are equal, since equal blocks are stored only once. */
const saving = (gib: number) => `
import os, time
stretch = bytearray(os.urandom(16 << 20))
with open(os.environ["OUTPUT_DIR"] + "/weights", "wb") as file:
    for _ in range(${gib * 64}):
        stretch[::1024] = os.urandom(16 << 10)
        file.write(stretch)`;

const writing = (gib: number) => `${saving(gib)}
os.sync()
print("saved", time.time())
`;

/** Seconds from a script's last save until its job is complete, and from dispatch until a reader's script starts. */
export async function roundTrip(cluster: Cluster, gib: number, beforeStamp = '') {
  const writer = await completed(
    cluster,
    await cluster.submit({ training_script: writing(gib), checkpoint_mode: 'explicit' }),
  );
  const up = Date.parse(writer.attempts[0].ended_at) - stamps(await cluster.logs(writer.job_id), 'saved')[0];
  await run(['sync']);
  const reader = await completed(
    cluster,
    await cluster.submit({
      training_script: `import os, time\n${beforeStamp}\nprint("started", time.time())`,
      depends_on: [writer.job_id],
    }),
  );
  const down =
    stamps(await cluster.logs(reader.job_id), 'started')[0] - Date.parse(reader.attempts[0].started_at);
  return { up: up / 1000, down: down / 1000 };
}

export function transfer() {
  return onCluster({}, async (cluster) => {
    const [folder, s5cmd] = [tempFolder(), await toolPath(S5CMD)];
    async function copy(from: string, to: string) {
      await run(['sync']);
      return (
        (await timed(() =>
          run([s5cmd, '--endpoint-url', cluster.minio.endpoint, 'cp', from, to], cluster.minio.env),
        )) / 1000
      );
    }
    const rounds = await repeat(5, async (round) => {
      const object = `s3://${cluster.minio.bucket}/yardstick${round}`;
      const file = join(folder, 'weights');
      await run([PYTHON, '-c', writing(1)], { OUTPUT_DIR: folder });
      const up = await copy(file, object);
      // As a worker does. Writing into memory that has just been freed is faster on a virtual machine.
      rmSync(file);
      const down = await copy(object, file);
      rmSync(file);
      return { yardstick: { up, down }, baton: await roundTrip(cluster, 1) };
    });
    for (const [way, name, target] of [
      ['up', 'Checkpoint', 1],
      ['down', 'Restore', 0.85],
    ] as const) {
      const [baton, yardstick] = ['baton', 'yardstick'].map((side) =>
        rounds.map((round) => 1024 / round[side][way]),
      );
      const ratio = median(baton) / median(yardstick);
      report(
        `${name} of 1 GiB`,
        `${spread(baton, 'MiB/s')}; s5cmd ${spread(yardstick, 'MiB/s')}; ${rounded(ratio)}x`,
        `${target}x`,
        ratio >= target,
      );
    }
    rmSync(folder, { recursive: true });
  });
}

export function largeCheckpoint() {
  return onCluster({}, async (cluster) => {
    async function measure(gib: number) {
      // Else only the smaller restore would end in the page cache, and the larger one on the disk.
      const { up, down } = await roundTrip(cluster, gib, 'os.sync()');
      return {
        'seconds up': up,
        'seconds down': down,
        "worker's peak MiB": memoryMib(cluster.workerProcesses[0].pid, 'VmHWM'),
      };
    }
    reportGrowth('Checkpoint of 1 and of 10 GiB', await measure(1), await measure(10));
  });
}

export function largeLog() {
  return onCluster({}, async (cluster) => {
    async function measure(mib: number) {
      const script = `import sys\nblock = ("x" * 125 + "\\n") * 8192\nfor _ in range(${mib}): sys.stdout.write(block)`;
      let [id, bytes] = ['', 0];
      const written = await timed(async () => {
        id = (await completed(cluster, await cluster.submit(script))).job_id;
      });
      const read = await timed(async () => {
        for await (const chunk of (await cluster.fetch(`/jobs/${id}/logs?follow=false`)).body)
          bytes += chunk.length;
      });
      if (bytes < mib * 126 * 8192) throw new Error(`Only ${bytes} bytes of the log came back`);
      const [worker, serve] = [cluster.workerProcesses[0], cluster.serveProcesses[0]].map(({ pid }) =>
        memoryMib(pid, 'VmHWM'),
      );
      return {
        'seconds to write': written / 1000,
        'seconds to read': read / 1000,
        "worker's peak MiB": worker,
        "serve's peak MiB": serve,
      };
    }
    reportGrowth('Log of 100 and of 1,000 MiB', await measure(100), await measure(1000));
  });
}

/** Prints how long the loop had no core. Counting its steps would only measure a shared host's noise. */
const TRAINING_LOOP = `${saving(0.25)}
wall, cpu = time.monotonic(), time.process_time()
while time.monotonic() < wall + 15:
    sum(range(10000))
print("waited", max(0, time.monotonic() - wall - time.process_time() + cpu))
`;

export function slowdown() {
  return onCluster({}, async (cluster) => {
    const pairs = await repeat(3, async () => {
      const direct = await run([PYTHON, '-c', TRAINING_LOOP], { OUTPUT_DIR: tempFolder() });
      const job = await completed(cluster, await cluster.submit(TRAINING_LOOP));
      if (job.checkpoint.uploaded_bytes > 1e6)
        throw new Error('The save was not uploaded while the loop ran');
      return [direct, await cluster.logs(job.job_id)].map((log) => stamps(log, 'waited')[0]);
    });
    const [direct, baton] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
    const percent = (100 * (median(baton) - median(direct))) / 60_000;
    report(
      'Time without a core, for a loop that has saved 256 MiB',
      `${spread(baton, 'ms')}; direct ${spread(direct, 'ms')}; ${rounded(percent)}% of a minute`,
      '2%',
      percent < 2,
    );
  });
}
