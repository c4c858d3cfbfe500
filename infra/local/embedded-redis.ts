import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, UserError } from '../../shared/runtime/errors.js';
import { lockFile } from '../../shared/runtime/file-lock.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { pause } from '../../shared/runtime/waiting.js';
import { reservePort } from './ports.js';
import { endOf, spawnTied, stopChild } from './processes/child-processes.js';

export interface EmbeddedRedis {
  url: string;
  stop(): Promise<void>;
}

interface RedisProcess {
  child: ChildProcess;
  ended: Promise<string>;
}

const PREDECESSOR_WAIT_MS = 15_000;
const STOP_GRACE_MS = 10_000;

function configOf(port: number, password: string): string {
  return `# Written by Baton at each start.
bind 127.0.0.1
port ${port}
requirepass ${password}
pidfile redis.pid
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
`;
}

/** Resolves once Redis has loaded its data. */
async function launch(program: string, folder: string): Promise<RedisProcess> {
  // Redis and its forks inherit this lock, so no second Redis can write to these files while one of them lives.
  const lock = await lockFile(join(folder, 'redis.lock'), PREDECESSOR_WAIT_MS);
  if (!lock) {
    throw new UserError(
      `An earlier Redis still uses ${folder}. Stop it first: its pid is in redis.pid there.`,
    );
  }
  const child = spawnTied(program, [join(folder, 'redis.conf')], {
    cwd: folder,
    // Redis refuses to start in a locale that the system lacks.
    env: { ...process.env, LC_ALL: 'C' },
    stdio: ['ignore', 'pipe', 'pipe', lock.fd],
  });
  lock.release();
  const ended = endOf(child);
  let output = '';
  await new Promise<void>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on('data', (chunk) => {
        output += chunk;
        if (output.includes('Ready to accept connections')) resolve();
        output = output.slice(-2000);
      });
    }
    child.once('close', async () => {
      const lastLines = output.trim().split('\n').slice(-3).join('\n');
      const remedy = `If its files are damaged, move ${folder} away: Baton rebuilds its jobs from the store.`;
      reject(new UserError(`Redis did not start (${await ended}):\n${lastLines}\n${remedy}`));
    });
  });
  return { child, ended };
}

/** A durable Redis on loopback with its data in `folder`. If it dies, it is started again at the same URL. */
export async function startEmbeddedRedis(
  program: string,
  folder: string,
  log: Logger,
): Promise<EmbeddedRedis> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const { port, release } = await reservePort();
  const password = randomBytes(24).toString('hex');
  let redis: RedisProcess;
  try {
    await writeFile(join(folder, 'redis.conf'), configOf(port, password), { mode: 0o600 });
    redis = await launch(program, folder);
  } catch (error) {
    release();
    throw error;
  }

  const stopping = new AbortController();
  const stopRedis = (): Promise<void> => stopChild(redis.child, redis.ended, STOP_GRACE_MS);
  async function keepRunning(): Promise<void> {
    for (let delayMs = 100; ; ) {
      const how = await redis.ended;
      await pause(delayMs, stopping.signal);
      if (stopping.signal.aborted) return;
      log.warn({ how }, 'Redis ended; starting it again');
      try {
        redis = await launch(program, folder);
        delayMs = 100;
        if (stopping.signal.aborted) await stopRedis();
      } catch (error) {
        log.error(messageOf(error));
        delayMs = Math.min(delayMs * 2, 5000);
      }
    }
  }
  const kept = keepRunning();

  return {
    url: `redis://:${password}@127.0.0.1:${port}`,
    async stop() {
      stopping.abort();
      await Promise.all([stopRedis(), kept]);
      release();
    },
  };
}
