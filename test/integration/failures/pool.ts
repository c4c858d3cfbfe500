import { once } from 'node:events';
import { createServer, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, test as plainTest } from 'vitest';
import { randomToken } from '../../../shared/contracts/ids.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import {
  type Cluster,
  type ClusterOptions,
  startCluster,
  type WorkerProcess,
} from '../../support/cluster.js';
import { startProxy } from '../../support/tcp-proxy.js';
import { until } from '../../support/until.js';

type WorkerOptions = Parameters<Cluster['startWorker']>[0];

/** One test's workers and jobs. A label keeps them apart from those of other tests on the same cluster. */
export class Pool {
  private readonly label = randomToken();
  private readonly ids = new Set<string>();
  private readonly proxies: { stop(): unknown }[] = [];

  constructor(private readonly cluster: Cluster) {}

  async startWorker({ args = [], ...options }: WorkerOptions = {}): Promise<WorkerProcess> {
    const worker = await this.cluster.startWorker({
      ...options,
      args: ['--label', `pool=${this.label}`, ...args],
    });
    this.ids.add(worker.id);
    return worker;
  }

  /** A worker whose link to the control plane or to S3 the test can break. */
  async startWorkerBehindProxy(
    to: 'control plane' | 'store',
    env: NodeJS.ProcessEnv = {},
    args: string[] = [],
  ) {
    const { link, env: through } = await (to === 'store'
      ? this.startStoreProxy(env)
      : this.cluster.startLinkProxy());
    this.proxies.push(link);
    return { link, worker: await this.startWorker({ args, env: { ...env, ...through } }) };
  }

  /** A worker whose S3 requests go through, except those for which `takeOver` returns true. */
  async startWorkerWithFaultyStore(
    takeOver: (methodAndPath: string, response: ServerResponse) => boolean,
    env: NodeJS.ProcessEnv = {},
  ) {
    const server = createServer((incoming, response) => {
      const { method, url: path, headers } = incoming;
      if (takeOver(`${method} ${path}`, response)) return void incoming.resume();
      const upstream = request({ host: '127.0.0.1', port: this.cluster.minio?.port, method, path, headers });
      upstream.on('response', (reply) =>
        reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)),
      );
      incoming.pipe(upstream.on('error', () => response.destroy()));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    this.proxies.push({ stop: () => server.close().closeAllConnections() });
    const { port } = server.address() as AddressInfo;
    return this.startWorker({
      env: { ...env, ...(await this.reachingS3At(`http://127.0.0.1:${port}`, env)) },
    });
  }

  submit(job: JobRequest | string): Promise<string> {
    const body = typeof job === 'string' ? { training_script: job } : job;
    return this.cluster.submit({ ...body, worker_labels: { pool: this.label } });
  }

  private async startStoreProxy(env: NodeJS.ProcessEnv) {
    const { port = 0, endpoint = '' } = this.cluster.minio ?? {};
    const link = await startProxy(port);
    return { link, env: await this.reachingS3At(link.via(endpoint), env) };
  }

  /** A joined worker reaches S3 where its control plane does, so it gets an API of its own. */
  private async reachingS3At(AWS_ENDPOINT_URL: string, env: NodeJS.ProcessEnv): Promise<NodeJS.ProcessEnv> {
    if (!this.cluster.join) return { AWS_ENDPOINT_URL };
    const api = await this.cluster.startServe({ args: ['--only', 'api'], env: { ...env, AWS_ENDPOINT_URL } });
    this.proxies.push({ stop: () => api.kill() });
    return { BATON_JOIN_URL: api.url };
  }

  async stop(): Promise<void> {
    const workers = this.cluster.workerProcesses.filter(({ id }) => this.ids.has(id));
    await Promise.all([
      ...workers.map((worker) => worker.kill()),
      ...this.proxies.map((link) => link.stop()),
    ]);
  }
}

/** A `test` whose cases share one control plane, and each get a pool of their own. */
export function testsOnOneCluster(options: ClusterOptions = {}) {
  let shared: Cluster;
  beforeAll(async () => {
    shared = await startCluster({ workers: 0, ...options });
  });
  afterAll(() => shared?.stop());
  return plainTest.extend<{ cluster: Cluster; pool: Pool }>({
    cluster: ({ task: _ }, use) => use(shared),
    pool: async ({ cluster }, use) => {
      const pool = new Pool(cluster);
      await use(pool);
      await pool.stop();
    },
  });
}

/** `undefined` waits until the worker is no longer listed. */
export async function untilWorker(cluster: Cluster, id: string, state: string | undefined) {
  const find = async () => (await cluster.workers()).find(({ worker_id }) => worker_id === id);
  await until(async () => (await find())?.state === state, `worker ${id} to be ${state ?? 'gone'}`);
  return find();
}

export async function readMetrics(cluster: Cluster): Promise<Record<string, number>> {
  const text = await (await cluster.ok('GET', '/metrics')).text();
  const samples = [...text.matchAll(/^baton_(\S+) (\S+)$/gm)];
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}
