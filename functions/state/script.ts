import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { NewerFormat } from '../../shared/contracts/stored-format.js';
import { type Redis, reachRedis } from '../../shared/queues/redis.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { jittered, pause } from '../../shared/runtime/waiting.js';

/** A script's reply: its status, and the fields that go with that status. */
export type Reply<Status extends string, Fields = unknown> = Status extends string
  ? { status: Status } & Fields
  : never;

type Script<Args, Result> = (redis: Redis, args: Args, payload?: string | Buffer) => Promise<Result>;

const INCLUDE = /^--@include (\S+)$/gm;
const COMMENT_LINE = /^\s*--.*$/gm;
const TOP_LEVEL_FUNCTION = /^(local function \w+\([\s\S]*?^end\n)/m;

function expand(file: URL, included: Set<string>): string {
  return readFileSync(file, 'utf8').replace(INCLUDE, (_, name: string) => library(name, included));
}

function library(name: string, included: Set<string>): string {
  if (included.has(name)) return '';
  included.add(name);
  return expand(new URL(`lib/${name}.lua`, import.meta.url), included);
}

/** Lua allows a script 200 local names, and the libraries have nearly that many. A name is used only after it is defined. */
function withoutUnusedFunctions(source: string): string {
  return source.split(TOP_LEVEL_FUNCTION).reduceRight((later, part) => {
    const [, name] = /^local function (\w+)/.exec(part) ?? [];
    return name && !later.includes(name) ? later : part + later;
  });
}

function compile(file: URL): { source: string; sha: string } {
  const included = new Set<string>();
  const whole = library('base', included) + expand(file, included);
  const source = withoutUnusedFunctions(whole.replace(COMMENT_LINE, ''));
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

// Lua's JSON has a null that is not nil, and refuses half a surrogate pair.
function forLua(_key: string, value: unknown): unknown {
  return typeof value === 'string' ? value.toWellFormed() : (value ?? undefined);
}

/** Lua's JSON cannot tell an empty list from an empty object. */
export function luaList<T>(value: T[]): T[] {
  return Array.isArray(value) ? value : [];
}

/**
 * The Lua script that lies beside the calling module, under the same name. While Redis is being rebuilt
 * from the store, a call waits for up to the connect timeout and then throws an Outage.
 */
export function scriptBeside<Args, Result>(moduleUrl: string): Script<Args, Result> {
  let compiled: ReturnType<typeof compile> | undefined;

  async function evaluate(redis: Redis, argv: (string | Buffer)[]): Promise<unknown> {
    compiled ??= compile(new URL(moduleUrl.replace(/\.[jt]s$/, '.lua')));
    try {
      return await redis.evalsha(compiled.sha, 0, ...argv);
    } catch (error) {
      if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
      return redis.eval(compiled.source, 0, ...argv);
    }
  }

  return async (redis, args, payload) => {
    const argv = [JSON.stringify(args, forLua), ...(payload === undefined ? [] : [payload])];
    const patienceEnds = performance.now() + (redis.options.commandTimeout ?? 0) * 0.9;
    for (;;) {
      const reply = JSON.parse((await reachRedis(redis, () => evaluate(redis, argv))) as string);
      if (reply.status === 'newer_format')
        throw new NewerFormat('The data in Redis', reply.found, reply.known);
      if (reply.status !== 'rebuilding') return reply;
      if (performance.now() > patienceEnds) throw new Outage('Baton is checking Redis against the store');
      await pause(jittered(50));
    }
  };
}
