import type { CaptureParts } from './capture-parts.js';
import { CLOCK_TICK_MS, SETTLE_MS } from './detect/save-rhythm.js';
import type { SaveWatcher } from './detect/save-watcher.js';

export const IDLE_POLL_MS = 100;
const BUSY_POLL_MS = 40;
/** Well within the time that a save needs to settle, so that it delays no checkpoint. */
const AT_REST_LISTING_MS = 400;

/** How long to wait before the output is looked at again. */
export function pollMsOf({ unsettled, listing, changedAt }: SaveWatcher): number {
  const busy = unsettled || Date.now() - changedAt < SETTLE_MS;
  const pollMs = (busy ? BUSY_POLL_MS : IDLE_POLL_MS) + Math.min(200, 2 * listing.size);
  return unsettled && unsettled.forMs >= -CLOCK_TICK_MS ? Math.min(pollMs, unsettled.forMs + 1) : pollMs;
}

/** `isOverdue` if changes that were held back are to be captured now. */
export async function isWorthALook({ output, watcher }: CaptureParts, isOverdue: boolean): Promise<boolean> {
  const { unsettled, beingSaved } = watcher;
  const expectsNews = unsettled ? beingSaved !== undefined || unsettled.forMs <= 0 : isOverdue;
  const isAtRest = !expectsNews && Date.now() - watcher.changedAt > 2 * SETTLE_MS;
  if (isAtRest && output.msSinceListed < AT_REST_LISTING_MS) return false;
  return output.isWorthListing({ expectsNews, isAtRest }, watcher.roles.isBackground);
}
