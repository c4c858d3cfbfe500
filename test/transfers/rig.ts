import { buffer } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import type { Dispatcher } from 'undici';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { manifestKey } from '../../shared/checkpoint/manifest.js';
import { encodeManifest, type Manifest } from '../../shared/checkpoint/manifest-format.js';
import { loadSettings, type NetworkSettings } from '../../shared/config/settings.js';
import { randomToken } from '../../shared/contracts/ids.js';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { callsOver } from '../../shared/protocol/control-link.js';
import type { Task } from '../../shared/protocol/task.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted, readObject } from '../../shared/storage/objects.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { GetOptions, Store } from '../../shared/storage/store.js';
import { grantedObjects } from '../../workers/link/granted-objects.js';
import { HttpAccess } from '../../workers/link/http.js';
import { httpLink } from '../../workers/link/http-link.js';
import { silentLog, withNewToken } from '../support/access.js';
import { startGuardedApi } from '../support/guarded-api.js';
import { linkTo, ProtocolWorker } from '../support/protocol-worker.js';
import { startMinio, startRedis, type TestMinio, type TestRedis } from '../support/servers.js';
import { partialUploads } from '../support/store-contract.js';
import { startProxy } from '../support/tcp-proxy.js';

type Api = Awaited<ReturnType<typeof startGuardedApi>>;

export function keyIn({ job_id, fence }: Task, file = 'pack-1.zip', number = 1): string {
  return layout.checkpoint(job_id, `${fence}-${number}`) + file;
}

/** The manifest of the attempt's checkpoint with this number, which needs the packs of those given. */
export function manifestOf(task: Task, number: number, packsOf: number[], changes: Partial<Manifest> = {}) {
  const id = `${task.fence}-${number}`;
  const packs = packsOf.map((each) => ({
    kind: 'single' as const,
    key: `${task.fence}-${each}/pack-1.zip`,
    bytes: 1,
    offset: 0,
  }));
  const manifest = { format: 1 as const, job_id: task.job_id, id, output_path: '/out', packs, entries: [] };
  return [
    manifestKey(task.job_id, id),
    Buffer.concat([...encodeManifest({ ...manifest, ...changes })]),
  ] as const;
}

/** Two control planes in this process, on one Redis and one store, and a guest that runs nothing. */
export class TransferRig {
  redis!: Redis;
  minio: TestMinio | undefined;
  admin!: Api;
  second!: Api;
  store!: Store;
  token!: string;
  worker!: ProtocolWorker;
  private server!: TestRedis;

  constructor(kind: 'directory' | 's3') {
    beforeAll(async () => {
      [this.server, this.minio] = await Promise.all([startRedis(), kind === 's3' ? startMinio() : undefined]);
      Object.assign(process.env, this.minio?.env);
      this.redis = new Redis(this.server.url);
      const env = {
        ...{ BATON_REDIS_URL: this.server.url, BATON_SWEEP_SECONDS: '0.2' },
        ...{ BATON_MIN_LEASE_SECONDS: '600', BATON_LEASE_SECONDS: '600' },
      };
      this.admin = await startGuardedApi({ ...env, ...(this.minio && { BATON_STORE_URL: this.minio.url }) });
      this.second = await startGuardedApi({ ...env, BATON_STORE_URL: this.admin.storeUrl });
      this.store = await openStore(this.admin.storeUrl, loadSettings({}));
      this.token = (await withNewToken(this.admin, 'friend', 'guest')).token;
      const link = linkTo({ url: this.admin.url, token: this.token });
      this.worker = await new ProtocolWorker(link, `w-${randomToken()}`, {
        slots: 200,
        abilities: ['resume_from'],
      }).start();
    });
    afterAll(async () => {
      this.worker?.hangUp();
      this.redis?.disconnect();
      this.store?.close();
      await Promise.all([this.admin?.close(), this.second?.close()]);
      await Promise.all([this.server?.stop(), this.minio?.stop()]);
    });
  }

  submit(request: JobRequest = {}): Promise<string> {
    return this.admin.submit({ training_script: 'pass', allow_guests: true, ...request });
  }

  async run(request?: JobRequest): Promise<Task> {
    return this.worker.take(await this.submit(request));
  }

  async holds(key: string, bytes: Buffer): Promise<boolean> {
    return (await readObject(this.store, key)).equals(bytes);
  }

  /** The pieces, markers and multipart uploads of a job. */
  async leftOvers({ job_id }: Task): Promise<string[]> {
    const data = layout.dataOf(job_id);
    const found = [
      ...(await listSorted(this.store, `${data}parts/`)),
      ...(await partialUploads(this.store, data)),
    ];
    return found.map(({ key }) => key);
  }

  /**
   * A worker's transfers, with a proxy in each of its two ways. Its calls go to the control planes in turn, and
   * `seen` lists them and its requests to S3.
   */
  async connect(
    task: Task,
    network: Partial<NetworkSettings> = {},
    apis: { url: string }[] = [this.admin, this.second],
  ) {
    const settings = { ...loadSettings({}), ...network };
    const ports = apis.map(({ url }) => Number(new URL(url).port));
    const toApi = await Promise.all(ports.map(startProxy));
    const toS3 = await startProxy(this.minio?.port ?? ports[0]);
    const accesses = toApi.map(
      ({ port }) => new HttpAccess(`http://127.0.0.1:${port}`, this.token, settings),
    );
    const links = accesses.map((http) => httpLink(http, silentLog));
    onTestFinished(async () => {
      for (const http of accesses) http.close();
      await Promise.all([...toApi, toS3].map((proxy) => proxy.stop()));
    });
    const seen: string[] = [];
    const s3Requests: Dispatcher.DispatchOptions[] = [];
    const hooks = { before(_name: string) {} };
    const note = (name: string) => {
      seen.push(name);
      hooks.before(name);
    };
    const link = callsOver((name, request, signal) => {
      note(name);
      return links[seen.length % 2][name](request as never, signal);
    });
    // As if the endpoint's address led to the proxy on this machine.
    const dispatcher = accesses[0].dispatcher.compose((dispatch) => (options, handler) => {
      s3Requests.push(options);
      note(`S3 ${options.method}`);
      const headers = { ...options.headers, host: new URL(String(options.origin)).host };
      return dispatch({ ...options, headers, origin: `http://127.0.0.1:${toS3.port}` } as never, handler);
    });
    const open: HttpAccess['open'] = (path, call) => {
      note('read');
      return accesses[seen.length % 2].open(path, call);
    };
    const objects = grantedObjects(link as never, { open, dispatcher } as never, settings, silentLog)(task);
    const all = [...toApi, toS3];
    return {
      ...{ ...objects, seen, s3Requests, hooks, toS3 },
      read: async (key: string, options?: GetOptions) => buffer(await objects.get(key, options)),
      count: (name: string) => seen.filter((each) => each === name).length,
      /** Does the same to both ways. */
      network: (fault: 'cut' | 'refuse' | 'stall' | 'heal') =>
        Promise.all(all.map((proxy) => proxy[fault]())),
    };
  }
}
