import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { ApiError } from '../../functions/api-error.js';
import type { Deps } from '../../functions/deps.js';
import { ROUTES } from '../../functions/http/routes.js';
import { rebuild } from '../../functions/rebuild/rebuild.js';
import type { Caller } from '../../functions/route.js';
import { tick } from '../../functions/state/upkeep/tick.js';
import { WakeUps } from '../../functions/state/wake-ups.js';
import { loadSettings } from '../../shared/config/settings.js';
import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import type { Job } from '../../shared/contracts/job.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { openStore } from '../../shared/storage/open-store.js';
import { startRedis } from './servers.js';
import { dataFolder } from './temp-folder.js';

export type SentEvent =
  | { queue: 'dispatch' }
  | { queue: 'sweep'; task: string }
  | { queue: 'result'; attempt: AttemptId }
  | { queue: 'worker'; workerId: string; attempt: AttemptId };

const ADMIN: Caller = { role: 'admin', name: null, tokenId: null };

/** The handlers on a real Redis and a directory store, with nothing running by itself: the test delivers the events. */
export async function startHandlerRig(env: NodeJS.ProcessEnv = {}, redisArgs: string[] = []) {
  const server = await startRedis({ args: redisArgs });
  // Leases are long, so that they run out only when the test says so.
  const settings = loadSettings({
    BATON_LOG_LEVEL: 'silent',
    BATON_LEASE_SECONDS: '3600',
    BATON_MIN_LEASE_SECONDS: '3600',
    BATON_HEARTBEAT_SECONDS: '0.001',
    ...env,
  });
  const log = createLogger('test', settings);
  const redis = connectRedis(server.url, settings, log);
  await untilConnected(redis);
  const wakeUps = new WakeUps(redis);
  const sent: SentEvent[] = [];
  const send = async (event: SentEvent) => void sent.push(event);
  const newStore = () => openStore(pathToFileURL(dataFolder()).href, settings);
  const deps: Deps = {
    redis,
    settings,
    log,
    wakeUps,
    closing: new AbortController().signal,
    store: await newStore(),
    events: {
      dispatch: () => send({ queue: 'dispatch' }),
      sweep: (task) => send({ queue: 'sweep', task }),
      result: (attempt) => send({ queue: 'result', attempt }),
      assignment: (workerId, attempt) => send({ queue: 'worker', workerId, attempt }),
      removeWorkerQueue: async () => {},
      clearIdleQueues: async () => {},
    },
  };

  /** Calls a route's handler, by default as an admin. A refusal is returned, not thrown. */
  async function call(
    name: string,
    { id = '', body = undefined as unknown, query = {}, headers = {}, caller = ADMIN } = {},
    using = deps,
  ) {
    const route = ROUTES.find(({ method, path }) => `${method.toUpperCase()} ${path}` === name);
    if (!route) throw new Error(`There is no route ${name}`);
    const input = {
      params: { id, name: id },
      query: route.query?.parse(query),
      headers,
      body: body instanceof Readable ? body : Readable.from([Buffer.from(JSON.stringify(body ?? {}))]),
      caller,
      signal: new AbortController().signal,
    };
    try {
      const { status, json, stream } = await route.handle(input, using);
      let text = '';
      for await (const chunk of stream ?? []) text += chunk;
      return { status, json, text };
    } catch (error) {
      if (error instanceof ApiError) return { status: error.status, json: error, text: '' };
      throw error;
    }
  }

  /** One tick, which leaves no trace: a test that pauses is not an outage. */
  async function tickOnce() {
    const due = await tick(redis, settings, { api: false, handlers: true });
    await redis.hdel('baton:ledger', 'tick_at');
    return due;
  }

  async function recover(using = deps) {
    await tickOnce();
    const restored = await rebuild(using);
    await redis.hdel('baton:ledger', 'resumed_at');
    return restored;
  }

  await recover();
  return {
    deps,
    redis,
    server,
    sent,
    call,
    tickOnce,
    recover,
    submit: async (body = {}): Promise<string> =>
      (await call('POST /jobs', { body: { training_script: 'pass', ...body } })).json.job_id,
    submitBatch: async (jobs): Promise<string[]> =>
      (
        await call('POST /jobs/batch', {
          body: { jobs: jobs.map((job) => ({ training_script: 'pass', ...job })) },
        })
      ).json.job_ids,
    job: async (id: string) => (await call('GET /jobs/{id}', { id })).json as Job,
    /** Makes a deadline due now, if there is one. */
    expire: (kind: string, member: string) => redis.zadd(`baton:deadlines:${kind}`, 'XX', 0, member),
    /** The same for the lease of one member, whether or not the job's attempt has several. */
    async expireLease(jobId: string, rank: number) {
      await redis.zadd(`baton:job:${jobId}:leases`, 'XX', 0, rank);
      await redis.zadd('baton:deadlines:lease', 'XX', 0, jobId);
    },
    async reset() {
      await redis.flushall();
      deps.store = await newStore();
      sent.length = 0;
      await recover();
    },
    async stop() {
      wakeUps.close();
      redis.disconnect();
      await server.stop();
    },
  };
}

export type HandlerRig = Awaited<ReturnType<typeof startHandlerRig>>;
