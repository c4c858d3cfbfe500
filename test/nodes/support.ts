import { onTestFinished } from 'vitest';
import type { Job } from '../../shared/contracts/job.js';
import { type Cluster, type ClusterOptions, startCluster } from '../support/cluster.js';
import { until } from '../support/until.js';

export async function ownCluster(options: ClusterOptions): Promise<Cluster> {
  const cluster = await startCluster(options);
  onTestFinished(() => cluster.stop());
  // One that starts before the store has its first file takes no job at first, and an elastic job would not wait.
  await cluster.untilIdle();
  return cluster;
}

export async function workerOfRank(cluster: Cluster, id: string, rank: number) {
  const job = await cluster.untilJob(id, 'RUNNING');
  return cluster.worker(job.attempts.at(-1)?.members[rank]?.worker_id ?? null);
}

export const outcomesOf = (job: Job) => job.attempts.map(({ outcome }) => outcome);

/** The JSON files of the job's latest checkpoint. */
export async function savedBy(cluster: Cluster, id: string): Promise<Record<string, unknown>> {
  const files = Object.entries(await cluster.artifact(id));
  return Object.fromEntries(files.map(([path, bytes]) => [path, JSON.parse(String(bytes))]));
}

export function untilSaved(cluster: Cluster, id: string, path: string, value: unknown) {
  const saved = () => savedBy(cluster, id).then((files) => files[path] === value && files);
  return until(saved, `a checkpoint with ${value} in ${path}`);
}
