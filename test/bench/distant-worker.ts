import { reservePort } from '../../infra/local/ports.js';
import type { Cluster } from '../support/cluster.js';
import { startSlowLink } from '../support/slow-link.js';
import { median, memoryMib, onCluster, repeat, report, reportGrowth, spread } from './figures.js';
import { roundTrip } from './transfer.js';

const LINK = { delayMs: 80, mbit: 100, mbitPerConnection: 20 };
const FILE_GIB = 0.25;
const WAYS = [
  { name: 'straight to S3', store: 's3', reachesS3: true },
  { name: 'to S3 through the API', store: 's3', reachesS3: false },
  { name: 'to a directory through the API', store: 'directory', reachesS3: false },
] as const;

/** One large file from and to a joined worker whose every request crosses a long link. */
export async function distantWorker() {
  for (const { name, store, reachesS3 } of WAYS) {
    await onCluster({ store, joined: true, workers: 0 }, async (cluster) => {
      const carrier = reachesS3 ? cluster.minio.port : cluster.join.port;
      const link = await startSlowLink(LINK, [cluster.join.port, carrier]);
      await cluster.startWorker({ env: link.env });
      const rounds = await repeat(3, () => roundTrip(cluster, FILE_GIB)).finally(link.stop);
      const bytes = FILE_GIB * 2 ** 30;
      if (link.bytesByPort.get(carrier) < 2 * rounds.length * bytes)
        throw new Error(`The file did not go ${name}`);
      for (const way of ['up', 'down']) {
        const speeds = rounds.map((round) => (bytes * 8) / 1e6 / round[way]);
        report(`256 MiB ${name}, ${way}`, spread(speeds, 'Mbit/s'), '80 Mbit/s', median(speeds) >= 80);
      }
    });
  }
}

async function peaksAfter(cluster: Cluster, gib: number) {
  const { up, down } = await roundTrip(cluster, gib, 'os.sync()');
  const [worker, serve] = [cluster.workerProcesses[0], cluster.serveProcesses[0]];
  return {
    'seconds up': up,
    'seconds down': down,
    "worker's peak MiB": memoryMib(worker.pid, 'VmHWM'),
    "serve's peak MiB": memoryMib(serve.pid, 'VmHWM'),
  };
}

/** The same three ways on loopback, where buffers fill fastest. */
export async function joinedMemory() {
  for (const { name, store, reachesS3 } of WAYS) {
    await onCluster({ store, joined: true, workers: 0 }, async (cluster) => {
      const nowhere = `http://127.0.0.1:${(await reservePort()).port}`;
      const onlyApi = { http_proxy: nowhere, no_proxy: `127.0.0.1:${cluster.join.port}` };
      await cluster.startWorker({ env: reachesS3 ? {} : onlyApi });
      reportGrowth(
        `256 MiB and 2 GiB ${name}`,
        await peaksAfter(cluster, 0.25),
        await peaksAfter(cluster, 2),
      );
    });
  }
}
