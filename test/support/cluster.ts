import { pathToFileURL } from 'node:url';
import { reservePort } from '../../infra/local/ports.js';
import { Api } from './api.js';
import { type BatonOptions, baton, QUICK_SETTINGS, runBaton } from './baton.js';
import { startMinio, startRedis, type TestMinio, type TestRedis } from './servers.js';
import { tempFolder } from './temp-folder.js';
import type { TestProcess } from './test-process.js';

export interface ClusterOptions {
  store?: 'directory' | 's3';
  /** Control planes to start with. Default 1. */
  serves?: number;
  /** Workers to start with, named w1, w2 and so on. Default 1. */
  workers?: number;
  /** For every process, over QUICK_SETTINGS. Undefined brings back the product's default. */
  env?: NodeJS.ProcessEnv;
  redisArgs?: string[];
}

interface PartOptions extends BatonOptions {
  args?: string[];
}

/** `restart` kills the process if it runs, and gives a new one with the same port, or the same id and folder. */
export type ServeProcess = TestProcess & {
  port: number;
  url: string;
  api: Api;
  restart(): Promise<ServeProcess>;
};
export type WorkerProcess = TestProcess & { id: string; workDir: string; restart(): Promise<WorkerProcess> };

/** Real `baton serve` and `baton worker` processes on one Redis and one store. Its own calls go to the first API. */
export class Cluster extends Api {
  /** In the order started, with ended ones. */
  readonly serveProcesses: ServeProcess[] = [];
  readonly workerProcesses: WorkerProcess[] = [];
  private readonly children: TestProcess[] = [];
  private namedWorkers = 0;

  constructor(
    readonly redis: TestRedis,
    readonly minio: TestMinio | undefined,
    readonly storeUrl: string,
    readonly env: NodeJS.ProcessEnv,
  ) {
    super('', env.BATON_ADMIN_TOKEN);
  }

  async startServe(options: PartOptions & { port?: number } = {}): Promise<ServeProcess> {
    const { args = [], port = (await reservePort()).port, ...rest } = options;
    const child = this.spawn(['serve', '--port', String(port), ...args], { name: `serve :${port}`, ...rest });
    const [, url = ''] = await child.untilOutput(/is ready at (\S+)\n|handlers are ready/);
    const restart = () => child.kill().then(() => this.startServe({ ...options, port }));
    const serve = Object.assign(child, { port, url, api: new Api(url, this.token), restart });
    this.serveProcesses.push(serve);
    this.url ||= url;
    return serve;
  }

  /** Resolves once the worker has registered. */
  async startWorker(options: PartOptions & { id?: string; workDir?: string } = {}): Promise<WorkerProcess> {
    const { args = [], id = `w${++this.namedWorkers}`, workDir = tempFolder(), ...rest } = options;
    const child = this.spawn(['worker', '--id', id, '--work-dir', workDir, ...args], {
      name: `worker ${id}`,
      ...rest,
    });
    await child.untilOutput(/is ready for jobs/);
    const restart = () => child.kill().then(() => this.startWorker({ ...options, id, workDir }));
    const worker = Object.assign(child, { id, workDir, restart });
    this.workerProcesses.push(worker);
    return worker;
  }

  /** The newest process with this id, such as a job's `worker_id`. */
  worker(id: string | null): WorkerProcess {
    const worker = this.workerProcesses.findLast((candidate) => candidate.id === id);
    if (!worker) throw new Error(`No worker ${id} was started`);
    return worker;
  }

  /** Any `baton` command with the cluster's settings, without waiting for it. */
  spawn(args: string[], options: BatonOptions = {}): TestProcess {
    const child = baton(args, this.withSettings(options));
    this.children.push(child);
    return child;
  }

  /** Runs a client command to its end. */
  cli(args: string[], options: BatonOptions = {}) {
    return runBaton(args, this.withSettings(options));
  }

  async stop(): Promise<void> {
    await Promise.all(this.children.map((child) => child.kill()));
    await Promise.all([this.redis.stop(), this.minio?.stop()]);
  }

  private withSettings(options: BatonOptions): BatonOptions {
    return { ...options, env: { BATON_URL: this.url, BATON_TOKEN: this.token, ...this.env, ...options.env } };
  }
}

export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const { store = 'directory', serves = 1, workers = 1 } = options;
  const [redis, minio] = await Promise.all([
    startRedis({ args: options.redisArgs }),
    store === 's3' ? startMinio() : undefined,
  ]);
  const storeUrl = minio?.url ?? pathToFileURL(tempFolder()).href;
  const env = {
    ...QUICK_SETTINGS,
    // Reading a machine's own certificates doubles the time that Node takes to start.
    NODE_EXTRA_CA_CERTS: undefined,
    BATON_REDIS_URL: redis.url,
    BATON_STORE_URL: storeUrl,
    ...minio?.env,
    ...options.env,
  };
  const cluster = new Cluster(redis, minio, storeUrl, env);
  try {
    await Promise.all([
      ...Array.from({ length: serves }, () => cluster.startServe()),
      ...Array.from({ length: workers }, () => cluster.startWorker()),
    ]);
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  cluster.workerProcesses.sort((a, b) => a.id.localeCompare(b.id, 'en', { numeric: true }));
  return cluster;
}
