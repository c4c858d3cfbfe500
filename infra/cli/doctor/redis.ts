import { readRedisInfo, redisFaults } from '../../../functions/state/redis-health.js';
import { tryScriptAndNotice } from '../../../functions/state/upkeep/try-out.js';
import type { Settings } from '../../../shared/config/settings.js';
import { NewerFormat } from '../../../shared/contracts/stored-format.js';
import { connectRedis, type Redis } from '../../../shared/queues/redis.js';
import { ACL_REMEDY, isDenial, RedisDenied } from '../../../shared/queues/redis-acl.js';
import { tryQueue } from '../../../shared/queues/try-queue.js';
import { tlsFaultOf } from '../../../shared/runtime/authorities.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { withinTime } from '../../../shared/runtime/waiting.js';
import { locateTool } from '../../local/tools/find-tool.js';
import { installCommandOf, installersOf } from '../../local/tools/installers.js';
import { REDIS } from '../../local/tools/tool.js';
import { type Finding, fault, ok, warning } from './finding.js';
import { SILENT } from './machine.js';

async function checkRedisProgram({ toolsDir }: Settings): Promise<Finding> {
  const program = await locateTool(REDIS, toolsDir);
  if (program) return ok('Redis', `"baton up" runs ${program}`);
  const [installer] = await installersOf(REDIS);
  if (installer) return ok('Redis', `"baton up" will install its own from ${installer.source}`);
  return fault('Redis', `${REDIS.title} is not on PATH`, `Run: ${await installCommandOf(REDIS)}`);
}

function faultOf(error: unknown, otherwise: string): Finding {
  const message = tlsFaultOf(error) ?? messageOf(error);
  if (isDenial(error))
    return fault('Redis', error instanceof RedisDenied ? error.denial : message, ACL_REMEDY);
  if (error instanceof NewerFormat) return fault('Redis', message, 'Upgrade Baton on this machine.');
  if (/\bOOM\b/.test(message))
    return fault('Redis', message, 'Raise its "maxmemory", or purge jobs that have ended.');
  if (/\bMISCONF\b/.test(message)) return fault('Redis', message, "Free the disk that holds Redis's files.");
  if (/\bNOREPLICAS\b/.test(message))
    return fault('Redis', message, 'Bring its replicas back, or lower "min-replicas-to-write".');
  return fault('Redis', message, otherwise);
}

async function tryOut(redis: Redis, timeoutMs: number): Promise<Finding[]> {
  const findings: Finding[] = [];
  try {
    for (const { problem, remedy, isBearable } of await redisFaults(redis))
      findings.push((isBearable ? warning : fault)('Redis', problem, remedy));
    const field = await readRedisInfo(redis);
    // The trial would only fail, with a vaguer remedy.
    if (field('role') === 'slave' || field('cluster_enabled') === '1') return findings;
    await tryScriptAndNotice(redis, timeoutMs);
    await tryQueue(redis, timeoutMs);
    return [
      ok('Redis', `version ${field('redis_version')} ran a state script, pub/sub and a queue`),
      ...findings,
    ];
  } catch (error) {
    const remedy = 'Use a Redis 7 or Valkey that allows INFO, Lua scripts, pub/sub and blocking reads.';
    return [...findings, faultOf(error, remedy)];
  }
}

export async function checkRedis(settings: Settings): Promise<Finding[]> {
  const { redisUrl, joinUrl, connectTimeoutMs } = settings;
  if (!redisUrl) return joinUrl ? [] : [await checkRedisProgram(settings)];
  // Where INFO is refused, ioredis's check prints advice of its own.
  const redis = connectRedis(redisUrl, settings, SILENT, { enableReadyCheck: false });
  try {
    const connected = new Promise((resolve, reject) => redis.once('ready', resolve).once('error', reject));
    await withinTime(connected, connectTimeoutMs, 'no answer');
    await redis.ping();
    return await tryOut(redis, connectTimeoutMs);
  } catch (error) {
    return [faultOf(error, 'Check that Redis runs, and the address and password in BATON_REDIS_URL.')];
  } finally {
    redis.disconnect();
  }
}
