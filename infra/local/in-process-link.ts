import { inProcessCaller } from '../../functions/agent/authority/caller.js';
import { readPass } from '../../functions/agent/authority/tickets.js';
import { invitationsFor, listen } from '../../functions/agent/channels.js';
import { answer } from '../../functions/agent/handlers.js';
import type { Deps } from '../../functions/deps.js';
import { openedChannelIn, WakeUps } from '../../functions/state/wake-ups.js';
import type { Settings } from '../../shared/config/settings.js';
import { AssignmentMessage } from '../../shared/contracts/queue-messages.js';
import type { CallName, LinkEvent } from '../../shared/protocol/calls.js';
import { type ControlLink, callsOver } from '../../shared/protocol/control-link.js';
import { consume } from '../../shared/queues/consume.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { workerQueueName } from '../../shared/queues/names.js';
import { connectRedis, duplicateRedis } from '../../shared/queues/redis.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import type { Store } from '../../shared/storage/store.js';

interface InProcessOptions {
  redisUrl: string;
  store: Store;
  /** The token that the worker also joined with, if it did. */
  tokenId: string | null;
  settings: Settings;
  log: Logger;
}

const AN_HOUR_MS = 3_600_000;

/** The protocol for a worker that has the two URLs: it runs the control plane's handlers itself. */
export function inProcessLink({ redisUrl, store, tokenId, settings, log }: InProcessOptions): ControlLink {
  const caller = inProcessCaller(tokenId);
  const closing = new AbortController();
  const redis = connectRedis(redisUrl, settings, log);
  const wakeUps = new WakeUps(redis);
  const events = new QueueEvents(redis, log);
  const deps: Deps = { redis, store, events, wakeUps, settings, log, closing: closing.signal };
  // Heartbeats have a connection of their own, so that they never wait behind a log.
  const forHeartbeats: Deps = { ...deps, redis: duplicateRedis(redis) };

  const send = (name: CallName, request: object, signal = closing.signal): Promise<unknown> =>
    answer(name, request, { caller, deps: name === 'heartbeat' ? forHeartbeats : deps, signal });

  async function* connect(pass: string, signal: AbortSignal): AsyncGenerator<LinkEvent> {
    const worker = readPass(pass, caller);
    const { worker_id } = worker;
    const bell = new Doorbell();
    const waiting: LinkEvent[] = [];
    const tell = (event: LinkEvent): void => {
      waiting.push(event);
      bell.ring();
    };
    const wake = (): void => tell({ kind: 'wake' });
    const assignments = consume({
      ...{ redis, log, queue: workerQueueName(worker_id), message: AssignmentMessage, concurrency: 1 },
      handle: async ({ job_id, fence, rank }) =>
        tell({ kind: 'assignment', assignment: { job_id, fence, rank } }),
    });
    const stopListening = wakeUps.onWorker(worker_id, (wakeUp) => {
      const channel = openedChannelIn(wakeUp);
      if (channel) invitationsFor(worker, channel, caller).forEach(tell);
      else wake();
    });
    try {
      // The first wake must be the subscription's: it says that the worker counts as connected.
      await bell.wait(AN_HOUR_MS, signal);
      forHeartbeats.redis.on('ready', wake);
      for (; !signal.aborted; await bell.wait(AN_HOUR_MS, signal)) yield* waiting.splice(0);
    } finally {
      forHeartbeats.redis.off('ready', wake);
      void stopListening();
      await assignments.close();
    }
  }

  function close(): void {
    closing.abort();
    wakeUps.close();
    for (const client of [redis, forHeartbeats.redis]) client.disconnect();
  }

  return {
    ...callsOver(send),
    connect,
    listen: (ticket, signal) => listen(ticket, { caller, deps, signal }),
    dismissed: new AbortController().signal,
    close,
  };
}
