import { pathToFileURL } from 'node:url';
import { storeNewToken } from '../../functions/state/records/tokens.js';
import { reservePort } from '../../infra/local/ports.js';
import { loadSettings } from '../../shared/config/settings.js';
import { openStore } from '../../shared/storage/open-store.js';
import { Api } from './api.js';
import { type BatonOptions, baton, QUICK_SETTINGS, runBaton } from './baton.js';
import { startMinio, startRedis, type TestMinio, type TestRedis } from './servers.js';
import { startProxy, type TcpProxy } from './tcp-proxy.js';
import { dataFolder, tempFolder } from './temp-folder.js';
import type { TestProcess } from './test-process.js';

/** With TEST_WORKERS=joined, every cluster's workers join over HTTP, with a token that is confined. */
const WORKERS_JOIN = process.env.TEST_WORKERS === 'joined';

export interface ClusterOptions {
  /** Whether its workers join. Default: WORKERS_JOIN. */
  joined?: boolean;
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

/** Where a worker runs. */
export interface Machine extends Pick<BatonOptions, 'wrapper' | 'env'> {
  workDir: string;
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
  private namedServes = 0;

  constructor(
    readonly redis: TestRedis,
    readonly minio: TestMinio | undefined,
    readonly storeUrl: string,
    readonly env: NodeJS.ProcessEnv,
    /** The first API's port and the workers' token, if they join. */
    readonly join?: { port: number; token: string },
  ) {
    super('', env.BATON_ADMIN_TOKEN);
  }

  async startServe(options: PartOptions & { port?: number } = {}): Promise<ServeProcess> {
    const joinPort = this.namedServes++ === 0 ? this.join?.port : undefined;
    const { args = [], port = joinPort ?? (await reservePort()).port, ...rest } = options;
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
    const { args = [], id = `w${++this.namedWorkers}`, workDir: wanted, ...rest } = options;
    const { workDir, wrapper = [], env } = await this.machineFor(id, wanted);
    const child = this.spawn(['worker', '--id', id, '--work-dir', workDir, ...args], {
      name: `worker ${id}`,
      ...rest,
      wrapper: [...wrapper, ...(rest.wrapper ?? [])],
      env: { ...this.joining(), ...env, ...rest.env },
    });
    await child.untilOutput(/is ready for jobs/);
    const restart = () => child.kill().then(() => this.startWorker({ ...options, id, workDir }));
    const worker = Object.assign(child, { id, workDir, restart });
    this.workerProcesses.push(worker);
    return worker;
  }

  /** A proxy for a worker's link to Redis, or to the API that it joins, and the variable that makes it use that. */
  async startLinkProxy(): Promise<{ link: TcpProxy; env: NodeJS.ProcessEnv }> {
    const link = await startProxy(this.join?.port ?? this.redis.port);
    const env = this.join
      ? { BATON_JOIN_URL: `http://127.0.0.1:${link.port}` }
      : { BATON_REDIS_URL: link.via(this.redis.url) };
    return { link, env };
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

  protected async machineFor(_id: string, workDir = tempFolder()): Promise<Machine> {
    return { workDir };
  }

  private joining(): NodeJS.ProcessEnv {
    if (!this.join) return {};
    return {
      ...{ BATON_JOIN_URL: `http://127.0.0.1:${this.join.port}`, BATON_TOKEN: this.join.token },
      ...{
        BATON_REDIS_URL: undefined,
        BATON_ADMIN_TOKEN: undefined,
        BATON_STORE_URL: undefined,
        AWS_ACCESS_KEY_ID: undefined,
      },
    };
  }

  private withSettings(options: BatonOptions): BatonOptions {
    return { ...options, env: { BATON_URL: this.url, BATON_TOKEN: this.token, ...this.env, ...options.env } };
  }
}

/** Straight into the store, since a test may start its workers before its API. */
async function workerTokenIn(storeUrl: string, env: NodeJS.ProcessEnv): Promise<string> {
  const store = await openStore(storeUrl, loadSettings({}), env);
  return (await storeNewToken(store, { name: 'workers', role: 'worker' }).finally(() => store.close())).token;
}

export function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  return startClusterOf((...parts) => new Cluster(...parts), options);
}

/** For a subclass. */
export async function startClusterOf<Kind extends Cluster>(
  create: (...parts: ConstructorParameters<typeof Cluster>) => Kind,
  options: ClusterOptions,
): Promise<Kind> {
  const { store = 'directory', serves = 1, workers = 1, joined = WORKERS_JOIN } = options;
  const [redis, minio] = await Promise.all([
    startRedis({ args: options.redisArgs }),
    store === 's3' ? startMinio() : undefined,
  ]);
  const storeUrl = minio?.url ?? pathToFileURL(dataFolder()).href;
  const env = {
    ...QUICK_SETTINGS,
    // Reading a machine's own certificates doubles the time that Node takes to start.
    NODE_EXTRA_CA_CERTS: undefined,
    BATON_REDIS_URL: redis.url,
    BATON_STORE_URL: storeUrl,
    ...minio?.env,
    ...(joined && { BATON_ADMIN_TOKEN: 'admin-token-of-the-cluster', BATON_LEGACY_JOIN: 'false' }),
    ...options.env,
  };
  const join = joined ? { ...(await reservePort()), token: await workerTokenIn(storeUrl, env) } : undefined;
  const cluster = create(redis, minio, storeUrl, env, join);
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
