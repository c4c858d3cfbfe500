import { Redis } from 'ioredis';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { inProcessLink } from '../../../infra/local/in-process-link.js';
import { manifestKey } from '../../../shared/checkpoint/manifest.js';
import { encodeManifest, MANIFEST_FORMAT } from '../../../shared/checkpoint/manifest-format.js';
import { loadSettings } from '../../../shared/config/settings.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import type { ControlLink } from '../../../shared/protocol/control-link.js';
import type { Offer } from '../../../shared/protocol/heartbeat.js';
import type { Task } from '../../../shared/protocol/task.js';
import { openStore } from '../../../shared/storage/open-store.js';
import type { Store } from '../../../shared/storage/store.js';
import { silentLog, withNewToken } from '../../support/access.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { linkTo, ProtocolWorker } from '../../support/protocol-worker.js';
import { startRedis, type TestRedis } from '../../support/servers.js';
import { checkpointNumbered } from '../../support/simulated-worker.js';
import { until } from '../../support/until.js';

/** A control plane in this process, with authentication on, for workers that run nothing. */
export class Rig {
  server!: TestRedis;
  redis!: Redis;
  admin!: Awaited<ReturnType<typeof startGuardedApi>>;
  store!: Store;
  readonly env = {
    BATON_HEARTBEAT_SECONDS: '0.05',
    BATON_MIN_LEASE_SECONDS: '600',
    BATON_LEASE_SECONDS: '600',
  };

  private node: ReturnType<typeof withNewToken> | undefined;
  /** Each makes a new link. */
  readonly bindings: Record<string, () => Promise<ControlLink>> = {
    'over HTTP': async () => {
      this.node ??= withNewToken(this.admin, 'node', 'worker');
      return linkTo(await this.node);
    },
    'in process': async () =>
      inProcessLink({
        ...{ redisUrl: this.server.url, store: this.store, tokenId: null },
        ...{ settings: loadSettings(this.env), log: silentLog },
      }),
  };

  constructor(env: NodeJS.ProcessEnv = {}) {
    beforeAll(async () => {
      this.server = await startRedis();
      this.redis = new Redis(this.server.url);
      this.admin = await startGuardedApi({ BATON_REDIS_URL: this.server.url, ...this.env, ...env });
      this.store = await openStore(this.admin.storeUrl, loadSettings({}));
    });
    afterAll(async () => {
      this.redis?.disconnect();
      await this.admin?.close();
      await this.server?.stop();
    });
  }

  /** A second control plane on the same Redis and store. */
  async startAnother(env: NodeJS.ProcessEnv = {}) {
    const api = await startGuardedApi({
      BATON_REDIS_URL: this.server.url,
      BATON_STORE_URL: this.admin.storeUrl,
      ...this.env,
      ...env,
    });
    onTestFinished(api.close);
    return api;
  }

  /** Its jobs are those that name it, unless it is given other labels. */
  async startWorker(
    link: ControlLink,
    offer: Partial<Offer> = {},
    id = `w-${randomToken()}`,
    intervalMs?: number,
  ) {
    const worker = new ProtocolWorker(link, id, { labels: { name: id }, slots: 8, ...offer }, intervalMs);
    onTestFinished(() => worker.hangUp());
    return worker.start();
  }

  submitFor(worker: ProtocolWorker, request: JobRequest = {}): Promise<string> {
    return this.admin.submit({
      training_script: 'pass',
      allow_guests: true,
      worker_labels: { name: worker.id },
      ...request,
    });
  }

  async run(worker: ProtocolWorker, request?: JobRequest): Promise<Task> {
    return worker.take(await this.submitFor(worker, request));
  }

  /** Puts an empty checkpoint of the attempt in the store, and gives what commits it. */
  async upload(task: Task, number = 1) {
    const checkpoint = checkpointNumbered(task, number);
    const { job_id } = task;
    const manifest = {
      format: MANIFEST_FORMAT,
      job_id,
      id: checkpoint.id,
      output_path: '/out',
      packs: [],
      entries: [],
    };
    await this.store.put(manifestKey(job_id, checkpoint.id), Buffer.concat([...encodeManifest(manifest)]));
    return checkpoint;
  }

  async loseRedis(): Promise<void> {
    await this.redis.flushall();
    await until(async () => (await this.redis.hget('baton:ledger', 'phase')) === 'ready', 'the rebuild');
  }
}
