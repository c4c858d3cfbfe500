// Uploads a dataset and has a worker fetch it, at two sizes, and compares the peak memory of both processes.
// Usage: npm run build && npx tsx test/bench/large-dataset.ts [GiB, default 5] [directory|s3]
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { formatBytes, formatDuration, GIB, KIB, MIB } from '../../shared/runtime/units.js';
import { startCluster } from '../support/cluster.js';

const largeBytes = Number(process.argv[2] ?? 5) * GIB;
const cluster = await startCluster({ store: process.argv[3] === 's3' ? 's3' : 'directory' });

function peakMemory(pid: number | undefined): string {
  return formatBytes(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * KIB);
}

function* noise(bytes: number): Generator<Buffer> {
  const block = randomBytes(MIB);
  for (let sent = 0; sent < bytes; sent += MIB) yield block;
}

async function measure(bytes: number) {
  const id = await cluster.submit({
    training_script: `import os; assert os.path.getsize(os.environ["DATASET_PATH"]) == ${bytes}`,
    dataset_type: 'object_store',
  });
  const startedAt = performance.now();
  const headers = { 'content-length': bytes };
  const upload = request(`${cluster.url}/jobs/${id}/upload?filename=set.bin`, { method: 'POST', headers });
  const answered = new Promise((resolve) =>
    upload.on('response', (response) => response.resume().on('end', resolve)),
  );
  await Promise.all([pipeline(noise(bytes), upload), answered]);
  const uploadedAt = performance.now();
  const job = await cluster.untilJob(id, 'COMPLETED', 3_600_000);
  return {
    dataset: formatBytes(bytes),
    upload: formatDuration(uploadedAt - startedAt),
    fetch: formatDuration(performance.now() - uploadedAt),
    attempts: job.attempts.length,
    'peak of serve': peakMemory(cluster.serveProcesses[0]?.pid),
    'peak of worker': peakMemory(cluster.workerProcesses[0]?.pid),
  };
}

try {
  console.table([await measure(Math.ceil(largeBytes / 10 / MIB) * MIB), await measure(largeBytes)]);
} finally {
  await cluster.stop();
}
process.exit(0);
