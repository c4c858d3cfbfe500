import { Readable } from 'node:stream';
import { createApp } from '../../functions/host/app.js';
import { listen } from '../../functions/host/http-server.js';
import { loadSettings } from '../../shared/config/settings.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { openStore } from '../../shared/storage/open-store.js';
import { silentLog as log } from './access.js';
import { Api } from './api.js';
import { wrapStore } from './checkpoint-rig.js';
import type { Cluster } from './cluster.js';

/** One more API of a cluster, in this process, that counts the bytes which the store serves it. */
export async function startCountingApi(cluster: Cluster) {
  const settings = loadSettings({ ...cluster.env, BATON_PORT: '0' });
  const redis = connectRedis(cluster.redis.url, settings, log);
  await untilConnected(redis);
  const real = await openStore(cluster.storeUrl, settings);
  let served = 0;
  async function* counted(chunks: Readable) {
    for await (const chunk of chunks) {
      served += chunk.length;
      yield chunk;
    }
  }
  const store = wrapStore(real, { get: async (...call) => Readable.from(counted(await real.get(...call))) });
  const events = new QueueEvents(redis, log);
  const closing = new AbortController().signal;
  const app = createApp({ redis, store, events, settings, log, closing, wakeUps: undefined }, events);
  const http = await listen(app, () => {}, settings);
  return Object.assign(new Api(http.url, cluster.token), {
    async costOf(work: () => Promise<unknown>): Promise<number> {
      const before = served;
      await work();
      return served - before;
    },
    async close() {
      await http.close();
      redis.disconnect();
    },
  });
}
