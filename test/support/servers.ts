import { mkdirSync, rmSync } from 'node:fs';
import { reservePort } from '../../infra/local/ports.js';
import { REDIS } from '../../infra/local/tools/tool.js';
import { dataFolder, tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { MINIO, toolPath } from './tools.js';

export interface TestServer {
  port: number;
  folder: string;
  readonly pid: number;
  readonly output: string;
  kill(): Promise<void>;
  freeze(): void;
  thaw(): void;
  /** Kills it if it runs, and starts it on the same port: with its data, or with none. */
  restart(options?: { wipe?: boolean }): Promise<void>;
  stop(): Promise<void>;
}

export interface TestRedis extends TestServer {
  url: string;
}

export interface TestMinio extends TestServer {
  /** For BATON_STORE_URL. */
  url: string;
  endpoint: string;
  bucket: string;
  /** The AWS_* variables that reach it. */
  env: Record<string, string>;
}

async function startServer(
  launch: (port: number, folder: string) => TestProcess,
  untilReady: (server: TestProcess, port: number) => Promise<unknown>,
): Promise<TestServer> {
  // The port stays reserved until the test process ends, so a late client never meets another test's server.
  const { port } = await reservePort();
  const folder = dataFolder();
  let current = launch(port, folder);
  await untilReady(current, port);
  const killAnd = async (wipe: boolean) => {
    await current.kill();
    if (wipe) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };
  return {
    port,
    folder,
    get pid() {
      return current.pid;
    },
    get output() {
      return current.output;
    },
    kill: () => killAnd(false),
    freeze: () => current.freeze(),
    thaw: () => current.thaw(),
    async restart({ wipe = false } = {}) {
      await killAnd(wipe);
      mkdirSync(folder, { recursive: true });
      current = launch(port, folder);
      await untilReady(current, port);
    },
    stop: () => killAnd(true),
  };
}

/** Redis with AOF. `args` are further options, such as ['--appendfsync', 'always'], and win over these. */
export async function startRedis({ args = [] }: { args?: string[] } = {}): Promise<TestRedis> {
  const program = await toolPath(REDIS);
  // Redis writes its log before it replies, so without fsync it still loses nothing to SIGKILL.
  const options = [
    '--bind',
    '127.0.0.1',
    '--save',
    '',
    '--appendonly',
    'yes',
    '--appendfsync',
    'no',
    ...args,
  ];
  const server = await startServer(
    (port, cwd) =>
      new TestProcess('redis', [program, '--port', String(port), ...options], {
        cwd,
        env: { ...process.env, LC_ALL: 'C' },
      }),
    (redis) => redis.untilOutput(/Ready to accept connections/),
  );
  return Object.assign(server, { url: `redis://127.0.0.1:${server.port}` });
}

/** MinIO with one empty bucket. */
export async function startMinio(): Promise<TestMinio> {
  const program = await toolPath(MINIO);
  const { CreateBucketCommand, S3Client } = await import('@aws-sdk/client-s3');
  const [bucket, region] = ['baton', 'us-east-1'];
  const credentials = { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' };
  const env = {
    PATH: process.env.PATH,
    HOME: tempFolder(),
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
  };
  async function makeBucket(port: number) {
    const endpoint = `http://127.0.0.1:${port}`;
    const s3 = new S3Client({ endpoint, region, credentials, forcePathStyle: true, maxAttempts: 1 });
    try {
      return await s3.send(new CreateBucketCommand({ Bucket: bucket }));
    } catch (error) {
      if ((error as Error).name === 'BucketAlreadyOwnedByYou') return true;
      throw error;
    } finally {
      s3.destroy();
    }
  }
  const server = await startServer(
    (port, folder) =>
      new TestProcess('minio', [program, 'server', folder, '--address', `127.0.0.1:${port}`], { env }),
    (minio, port) => minio.until(() => makeBucket(port), 'a bucket'),
  );
  const endpoint = `http://127.0.0.1:${server.port}`;
  return Object.assign(server, {
    url: `s3://${bucket}/store`,
    endpoint,
    bucket,
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_REGION: region,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: 'true',
    },
  });
}
