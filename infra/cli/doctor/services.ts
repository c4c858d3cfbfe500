import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { redisFaults } from '../../../functions/state/redis-health.js';
import { Baton } from '../../../shared/client/baton.js';
import { ApiError, Unreachable } from '../../../shared/client/errors.js';
import { DEFINITIONS } from '../../../shared/config/definitions.js';
import type { Settings } from '../../../shared/config/settings.js';
import type { Joined, Session } from '../../../shared/contracts/access.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import type { Worker } from '../../../shared/contracts/worker.js';
import { connectRedis } from '../../../shared/queues/redis.js';
import { codeOf, messageOf } from '../../../shared/runtime/errors.js';
import { createLogger } from '../../../shared/runtime/logger.js';
import { plural } from '../../../shared/runtime/units.js';
import { defaultDataFolder } from '../../../shared/runtime/user-folders.js';
import { withinTime } from '../../../shared/runtime/waiting.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { type Store, StoreFull } from '../../../shared/storage/store.js';
import { locateTool } from '../../local/tools/find-tool.js';
import { installCommandOf, installersOf } from '../../local/tools/installers.js';
import { REDIS } from '../../local/tools/tool.js';
import { type Finding, fault, ok, warning } from './finding.js';

async function checkRedisProgram({ toolsDir }: Settings): Promise<Finding> {
  const program = await locateTool(REDIS, toolsDir);
  if (program) return ok('Redis', `"baton up" runs ${program}`);
  if (installersOf(REDIS).length > 0) return ok('Redis', '"baton up" will install its own');
  return fault('Redis', `${REDIS.title} is not on PATH`, `Run: ${installCommandOf(REDIS)}`);
}

export async function checkRedis(settings: Settings): Promise<Finding[]> {
  if (!settings.redisUrl) return [await checkRedisProgram(settings)];
  const redis = connectRedis(settings.redisUrl, settings, createLogger('doctor', { logLevel: 'silent' }));
  try {
    const connected = new Promise((resolve, reject) => redis.once('ready', resolve).once('error', reject));
    await withinTime(connected, settings.connectTimeoutMs, 'no answer');
    const faults = await redisFaults(redis);
    if (faults.length > 0) return faults.map(({ problem, remedy }) => fault('Redis', problem, remedy));
    const [, version] = /redis_version:(\S+)/.exec(await redis.info('server')) ?? [];
    return [ok('Redis', `version ${version}, with an append-only file and no eviction`)];
  } catch (error) {
    return [
      fault(
        'Redis',
        messageOf(error),
        'Check that Redis runs, and the address and password in BATON_REDIS_URL.',
      ),
    ];
  } finally {
    redis.disconnect();
  }
}

function checkDataFolder({ dataDir = defaultDataFolder() }: Settings): Finding {
  let nearest = resolve(dataDir);
  while (!existsSync(nearest)) nearest = dirname(nearest);
  try {
    if (!statSync(nearest).isDirectory()) throw new Error(`${nearest} is a file`);
    accessSync(nearest, constants.W_OK);
    return ok('Store', `"baton up" keeps its data in ${dataDir}`);
  } catch (error) {
    return fault(
      'Store',
      `cannot write to ${dataDir}: ${messageOf(error)}`,
      'Set BATON_DATA_DIR to a folder of yours.',
    );
  }
}

async function checkPartialUploads(store: Store): Promise<Finding[]> {
  try {
    for await (const _ of store.listPartial('doctor/', { mayScanBucket: false })) break;
    return [];
  } catch (error) {
    const remedy =
      'Allow s3:ListBucketMultipartUploads, or give the bucket a lifecycle rule that aborts incomplete uploads.';
    return [
      warning('Store', `unfinished uploads cannot be listed, so they stay: ${messageOf(error)}`, remedy),
    ];
  }
}

export async function checkStore(settings: Settings): Promise<Finding[]> {
  if (!settings.storeUrl) return [checkDataFolder(settings)];
  const key = `doctor/${randomToken()}`;
  let store: Store | undefined;
  try {
    store = await openStore(settings.storeUrl, settings);
    await store.check();
    await store.put(key, Buffer.from(key));
    const readBack = await store
      .get(key)
      .then(text)
      .finally(() => store?.delete([key]));
    if (readBack !== key) throw new Error('it gave back other bytes than were written');
    return [
      ok('Store', `wrote, read and deleted an object in ${settings.storeUrl}`),
      ...(await checkPartialUploads(store)),
    ];
  } catch (error) {
    if (error instanceof StoreFull)
      return [fault('Store', error.message, 'Free some of it, or give it more room.')];
    const remedy = settings.storeUrl.startsWith('s3:')
      ? 'Check the bucket in BATON_STORE_URL, AWS_ENDPOINT_URL, and that the AWS_* credentials may list, read, write and delete.'
      : 'Check that the folder in BATON_STORE_URL is mounted, and that you may write to it.';
    return [fault('Store', messageOf(error), remedy)];
  } finally {
    store?.close();
  }
}

/** Only an admin sees every worker, and can change the setting. */
async function checkLegacyJoin({ connection }: Baton, workers: Worker[]): Promise<Finding[]> {
  const { authentication, role } = await connection.call<Session>('GET', '/session');
  if (!authentication || role !== 'admin') return [];
  if (!(await connection.call<Joined>('GET', '/join')).legacy_join) return [];
  const old = workers.filter(({ version, joined_with }) => version === null && joined_with !== null);
  if (old.length > 0) {
    const ids = old.map(({ worker_id }) => worker_id).join(', ');
    return [warning('Workers', `these joined workers are of the first release: ${ids}`, 'Upgrade them.')];
  }
  const why =
    "a worker's token can still read and change every job, and no worker of the first release needs that";
  return [warning('Workers', why, 'Set BATON_LEGACY_JOIN=false on every control plane.')];
}

export async function checkApi({ url, token }: Settings): Promise<Finding[]> {
  const baton = new Baton({ url, token, retrySeconds: 0 });
  try {
    await baton.connection.call('GET', '/ready');
    const workers = await baton.workers();
    const problems = workers.flatMap(({ worker_id, problem }) =>
      problem
        ? [
            fault(
              'Workers',
              `${worker_id} has set itself aside: ${problem}`,
              'Run "baton doctor" on its machine.',
            ),
          ]
        : [],
    );
    if (workers.length === 0)
      problems.push(warning('Workers', 'none is connected, so jobs will wait', 'Run "baton worker".'));
    problems.push(...(await checkLegacyJoin(baton, workers)));
    return [ok('API', `ready at ${baton.url}, with ${plural(workers.length, 'worker')}`), ...problems];
  } catch (error) {
    if (url === DEFINITIONS.url.fallback && codeOf((error as Error).cause) === 'ECONNREFUSED') {
      return [warning('API', `nothing runs at ${url}`, 'Run "baton up", or set BATON_URL.')];
    }
    if (error instanceof Unreachable && /store is full/.test(error.message))
      return [fault('API', error.message, 'Run "baton du" to see what it holds.')];
    const isDenied = error instanceof ApiError && [401, 403].includes(error.status);
    const remedy = isDenied
      ? 'Set BATON_TOKEN to a valid token.'
      : 'Check BATON_URL, and run "baton doctor" where the server runs.';
    return [fault('API', messageOf(error), remedy)];
  }
}
