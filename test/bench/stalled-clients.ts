import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { connect } from 'node:net';
import { storeLogTail } from '../../functions/state/records/log-segments.js';
import { WakeUps } from '../../functions/state/wake-ups.js';
import { loadSettings } from '../../shared/config/settings.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { KIB } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { Cluster } from '../support/cluster.js';
import { SimulatedWorker } from '../support/simulated-worker.js';
import { startLog } from '../support/written-log.js';
import { memoryMib, onCluster, report, rounded, timed } from './figures.js';

const FOLLOWERS = 500;
const FORMS = { text: 'follow=false', 'JSON events': 'format=json' };
// Chunks of 256 KiB. JSON writes a control character as six bytes.
const CHUNKS = {
  '100-byte lines': Array(2560).fill('x'.repeat(100)),
  '64 KiB lines of control characters': Array(4).fill('\x01'.repeat(64 * KIB - 100)),
};
const CHUNKS_IN = { '2 MiB in Redis': 8, '64 MiB in the store': 256 };

function bytesWritten(pid: number): number {
  return Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]);
}

/** On a new connection, which has to be accepted behind those of the stalled clients. */
async function askHealth(url: string): Promise<void> {
  const [response] = await once(get(`${url}/health`, { agent: false }), 'response');
  response.resume();
}

/** On a new API process, asks for each path and reads nothing, until the kernel takes no more from that process. */
async function stall(cluster: Cluster, paths: string[], readerPath: string) {
  const serve = await cluster.startServe({ args: ['--only', 'api'] });
  const read = () =>
    timed(async () => {
      for await (const _ of (await serve.api.ok('GET', readerPath)).body);
    });
  const before = memoryMib(serve.pid, 'VmRSS');
  const sockets = paths.map((path) => {
    const socket = connect(serve.port, '127.0.0.1').on('error', () => {});
    socket.pause().write(`GET ${path} HTTP/1.1\r\nHost: 127.0.0.1:${serve.port}\r\n\r\n`);
    return socket;
  });
  let slowestMs = 0;
  for (let written = -Infinity; bytesWritten(serve.pid) - written > 512 * KIB; ) {
    written = bytesWritten(serve.pid);
    for (let look = 0; look < 8; look++) {
      slowestMs = Math.max(slowestMs, await timed(() => askHealth(serve.url)));
      await pause(250);
    }
  }
  const mib = memoryMib(serve.pid, 'VmHWM') - before;
  const besideMs = await read();
  for (const socket of sockets) socket.destroy();
  const aloneMs = await read();
  await serve.kill();
  const reader = `a reader takes ${rounded(besideMs)} ms beside them and ${rounded(aloneMs)} ms after`;
  return { mib, figure: `peak +${rounded(mib)} MiB; slowest /health ${rounded(slowestMs)} ms; ${reader}` };
}

export function stalledFollowers() {
  // No sweep moves the tails to the store meanwhile.
  return onCluster({ workers: 0, env: { BATON_SWEEP_SECONDS: '3600' } }, async (cluster) => {
    Object.assign(process.env, cluster.minio.env);
    const settings = loadSettings(cluster.env);
    const redis = connectRedis(cluster.redis.url, settings, createLogger('bench', settings));
    await untilConnected(redis);
    const [wakeUps, store] = [new WakeUps(redis), await openStore(cluster.storeUrl, settings)];
    let workers = 0;
    for (const [place, chunks] of Object.entries(CHUNKS_IN)) {
      for (const [kind, chunk] of Object.entries(CHUNKS)) {
        const worker = await new SimulatedWorker(redis, `w${++workers}`).join(wakeUps);
        const id = await cluster.submit('pass');
        const append = await startLog({ redis, store }, worker);
        // Its lease then outlasts the benchmark.
        await worker.beat();
        for (let count = 1; count <= chunks; count++) {
          await append(chunk);
          if (place.includes('store') && count % 4 === 0) await storeLogTail({ redis, store }, id);
        }
        for (const [form, query] of Object.entries(FORMS)) {
          // Spread over the first half of the log, so that they have nothing to share.
          const paths = Array.from({ length: FOLLOWERS }, (_, number) => {
            return `/jobs/${id}/logs?${query}&after=${Math.floor((chunks * chunk.length * number) / FOLLOWERS / 2)}`;
          });
          const { mib, figure } = await stall(cluster, paths, `/jobs/${id}/logs?follow=false`);
          report(
            `${FOLLOWERS} stalled followers, ${place}, ${kind}, as ${form}`,
            figure,
            '300 MiB',
            mib < 300,
          );
        }
      }
    }
    wakeUps.close();
    redis.disconnect();
  });
}
