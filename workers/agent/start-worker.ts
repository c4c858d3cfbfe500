import { hostname } from 'node:os';
import { newIncarnation } from '../../functions/state/fleet/new-incarnation.js';
import { Notices } from '../../functions/state/notices.js';
import type { Settings } from '../../shared/config/settings.js';
import { ALL_ABILITIES } from '../../shared/contracts/abilities.js';
import { AttemptMessage } from '../../shared/contracts/queue-messages.js';
import { consume } from '../../shared/queues/consume.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { workerQueueName } from '../../shared/queues/names.js';
import { duplicateRedis } from '../../shared/queues/redis.js';
import { limitHeapGrowth } from '../../shared/runtime/heap.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { openNodeRuntime } from '../attempt/workspace/node-runtime.js';
import { Agent, type Departure } from './agent.js';
import { connect } from './connection.js';
import { chooseIdentity } from './identity.js';
import { VERSION } from './version.js';

interface WorkerOptions {
  settings: Settings;
  log: Logger;
  gpus?: number[];
  labels: Record<string, string>;
  mounts: string[];
  requireApproval: boolean;
  /** Never visible in the sandbox. */
  hiddenPaths?: string[];
}

export interface RunningWorker {
  id: string;
  drain(): void;
  finished: Promise<Departure>;
}

/** Resolves once the worker has registered, which waits for Redis. */
export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  limitHeapGrowth();
  const { settings, gpus, labels, mounts } = options;
  const { redis, store, viaApi, joinedWith, dismissed, ...connection } = await connect(settings, options.log);
  const { id, workDir } = await chooseIdentity(settings);
  const log = options.log.child({ worker_id: id });
  const hiddenPaths = [...connection.hiddenPaths, ...(options.hiddenPaths ?? [])];
  const runtime = await openNodeRuntime({ settings, store, log, workDir, gpus, mounts, hiddenPaths });
  const incarnation = await outlastOutage(() => newIncarnation(redis, id), dismissed);

  const heartbeatRedis = duplicateRedis(redis);
  const notices = new Notices(redis);
  const offer = {
    hostname: hostname(),
    labels,
    mounts,
    require_approval: options.requireApproval,
    sandbox: runtime.sandbox,
    joined_with: joinedWith,
    version: VERSION,
    abilities: ALL_ABILITIES,
  };
  const events = new QueueEvents(redis, log);
  const agent = new Agent({
    workerId: id,
    incarnation,
    settings,
    log,
    redis,
    store,
    events,
    runtime,
    heartbeatRedis,
    viaApi,
    offer,
  });
  dismissed.addEventListener('abort', () => agent.drain());
  const assignments = consume({
    redis,
    log,
    queue: workerQueueName(id),
    message: AttemptMessage,
    concurrency: 1,
    handle: async (assignment) => agent.take(assignment),
  });
  // Dispatch passes over a worker that has not subscribed, so that comes before registering.
  await new Promise<void>((subscribed) => {
    notices.onWorker(id, () => {
      subscribed();
      agent.beat();
    });
  });
  await agent.start();
  log.info({ work_dir: workDir, gpus: runtime.hardware().gpus.length }, 'this worker has registered');

  const finished = agent.finished.then(async (departure) => {
    notices.close();
    await Promise.all([assignments.close(), runtime.close()]);
    for (const client of [redis, heartbeatRedis]) client.disconnect();
    store.close();
    dismissed.throwIfAborted();
    return departure;
  });
  return { id, drain: () => agent.drain(), finished };
}
