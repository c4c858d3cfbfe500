import { randomToken } from '../../../shared/contracts/ids.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { pinCheckpoint } from '../jobs/pin-checkpoint.js';

export const PIN_MS = 300_000;

/**
 * Pins a checkpoint, so that the sweep does not delete it, and renews the pin until the returned function is called.
 * Undefined if the job no longer has the checkpoint.
 */
export async function keepPinned(
  redis: Redis,
  jobId: string,
  checkpointId: string,
): Promise<(() => void) | undefined> {
  const pin = { job_id: jobId, checkpoint_id: checkpointId, reader: randomToken() };
  if ((await pinCheckpoint(redis, { ...pin, for_ms: PIN_MS })).status === 'gone') return undefined;
  // Neither may fail the read: a pin that is not released lapses, and renewals have plenty of slack.
  const pinFor = (ms: number): void => void pinCheckpoint(redis, { ...pin, for_ms: ms }).catch(() => {});
  const renewal = setInterval(pinFor, PIN_MS / 20, PIN_MS);
  return () => {
    clearInterval(renewal);
    pinFor(0);
  };
}
