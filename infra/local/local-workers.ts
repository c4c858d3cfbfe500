import { join } from 'node:path';
import type { Settings } from '../../shared/config/settings.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { pause } from '../../shared/runtime/waiting.js';
import { spawnBaton, stopChild } from './processes/child-processes.js';

/** What a worker offers to jobs, beyond its settings. */
export interface WorkerOffer {
  address?: string | undefined;
  gpus?: number[] | undefined;
  shareGpus?: boolean | undefined;
  labels: Record<string, string>;
  mounts: string[];
  hiddenPaths: string[];
  requireApproval: boolean;
  availableWhen?: string | undefined;
}

export interface LocalWorker {
  id: string;
  pid: number;
  /** Rejects if the worker ends before it has registered. */
  ready: Promise<void>;
  drain(): Promise<void>;
}

const RESTART_DELAY_MS = 3000;
const DRAIN_MARGIN_MS = 5000;

function argumentsOf(id: string, workDir: string, settings: Settings, offer: WorkerOffer): string[] {
  return [
    'worker',
    `--id=${id}`,
    `--work-dir=${join(workDir, id)}`,
    `--sandbox=${settings.sandbox}`,
    ...(settings.slots ? [`--slots=${settings.slots}`] : []),
    ...(offer.address ? [`--address=${offer.address}`] : []),
    ...(offer.gpus ? [`--gpus=${offer.gpus.join(',')}`] : []),
    ...(offer.shareGpus ? ['--share-gpus'] : []),
    ...Object.entries(offer.labels).map(([key, value]) => `--label=${key}=${value}`),
    ...offer.mounts.map((path) => `--mount=${path}`),
    ...offer.hiddenPaths.map((path) => `--hide=${path}`),
    ...(offer.requireApproval ? ['--require-approval'] : []),
    ...(offer.availableWhen ? [`--available-when=${offer.availableWhen}`] : []),
  ];
}

/** A worker of `baton up`, as a child process. One that crashes is replaced; one that was drained is not. */
export function startLocalWorker(
  id: string,
  { settings, offer, workDir, log }: { settings: Settings; offer: WorkerOffer; workDir: string; log: Logger },
): LocalWorker {
  // The URLs hold a password, so they travel in the environment, which other users cannot read.
  const env = {
    ...process.env,
    BATON_REDIS_URL: settings.redisUrl,
    BATON_STORE_URL: settings.storeUrl,
    BATON_ADMIN_TOKEN: undefined,
    BATON_TOKEN: undefined,
    BATON_JOIN_URL: undefined,
  };
  const args = argumentsOf(id, workDir, settings, offer);
  const draining = new AbortController();
  let worker = spawnBaton(args, env, 'inherit');

  async function replaceAfterCrashes(): Promise<void> {
    for (let how = await worker.ended; how !== 'exit code 0'; how = await worker.ended) {
      if (draining.signal.aborted) return;
      log.warn({ worker_id: id, how }, 'a worker died; starting it again shortly');
      await pause(RESTART_DELAY_MS, draining.signal);
      if (!draining.signal.aborted) worker = spawnBaton(args, env, 'inherit');
    }
  }

  return {
    id,
    pid: worker.child.pid ?? 0,
    ready: worker.ready.then(async (report) => {
      if (!report) throw new UserError(`The worker ${id} did not start (${await worker.ended}).`);
      if (!settings.failWithoutWorkers) void replaceAfterCrashes();
    }),
    drain() {
      draining.abort();
      return stopChild(worker.child, worker.ended, settings.drainMs + DRAIN_MARGIN_MS);
    },
  };
}
