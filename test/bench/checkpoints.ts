// What checkpoints cost by the number of files, measured on a real worker process.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.js';
import {
  completed,
  cpuMs,
  memoryMib,
  onCluster,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  timed,
} from './figures.js';

/** `write(step)` fills every `step`th file with random bytes, a thousand to a folder. */
const writingFiles = (count: number, bytes: number) => `
import os, time
os.chdir(os.environ["OUTPUT_DIR"])
def write(step):
    for n in range(0, ${count}, step):
        os.makedirs(str(n // 1000), exist_ok=True)
        with open(f"{n // 1000}/{n}.bin", "wb") as file:
            file.write(os.urandom(${bytes}))
`;

async function untilCheckpoint(cluster: Cluster, id: string) {
  for (; ; await sleep(1000)) {
    const { checkpoint, error } = await cluster.job(id);
    if (error) throw new Error(error);
    if (checkpoint) return checkpoint;
  }
}

export async function changedFiles() {
  for (const [count, bytes] of [
    [100, 10 << 20],
    [100_000, 4096],
  ]) {
    await onCluster({}, async (cluster) => {
      const id = await cluster.submit({
        checkpoint_mode: 'explicit',
        training_script: `${writingFiles(count, bytes)}
write(100 if os.environ.get("BATON_RESUMED") else 1)
print("saved", time.time())
open(os.environ["BATON_COMMIT_FILE"], "w").close()
if not os.environ.get("BATON_RESUMED"): time.sleep(3600)`,
      });
      const first = await untilCheckpoint(cluster, id);
      const firstMs = Date.parse(first.created_at) - stamps(await cluster.logs(id), 'saved')[0];
      const [writer, reader] = [cluster.workerProcesses[0], await cluster.startWorker()];
      const writerPeak = memoryMib(writer.pid, 'VmHWM');
      await writer.kill();
      const { checkpoint } = await completed(cluster, id);
      const percent = (100 * checkpoint.uploaded_bytes) / checkpoint.bytes;
      const peak = Math.max(writerPeak, memoryMib(reader.pid, 'VmHWM'));
      const name = `${count} files of ${bytes} bytes`;
      report(`${name}, first checkpoint`, `${rounded(firstMs / 1000)} s`);
      report(`${name}, uploaded after 1% changed`, `${rounded(percent)}%`, '2%', percent <= 2);
      report(`${name}, worker's peak`, `${rounded(peak)} MiB`, '400 MiB', peak < 400);
    });
  }
}

export function idleWatch() {
  return onCluster({}, async (cluster) => {
    const id = await cluster.submit(`${writingFiles(100_000, 1)}\nwrite(1)\ntime.sleep(3600)`);
    while ((await untilCheckpoint(cluster, id)).files < 100_000) await sleep(1000);
    await sleep(10_000);
    const { pid } = cluster.workerProcesses[0];
    const before = cpuMs(pid);
    // Long enough to take in a full listing, which at this size comes every 400 s.
    const wall = await timed(() => sleep(410_000));
    const percent = (100 * (cpuMs(pid) - before)) / wall;
    report('Watching 100,000 unchanged files', `${rounded(percent)}% of a core`, '2%', percent < 2);
  });
}

export function artifact() {
  return onCluster({}, async (cluster) => {
    const { job_id } = await completed(
      cluster,
      await cluster.submit(`${writingFiles(16, 64 << 20)}write(1)`),
    );
    for (const format of ['tar.gz', 'zip']) {
      const times = await repeat(3, () =>
        timed(async () => {
          for await (const _ of (await cluster.ok('GET', `/jobs/${job_id}/artifact?format=${format}`)).body);
        }),
      );
      const rates = times.map((ms) => 1_024_000 / ms);
      report(`Download of 1 GiB of weights as ${format}`, spread(rates, 'MiB/s'));
    }
  });
}
