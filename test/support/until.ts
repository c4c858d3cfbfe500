import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/**
 * Polling is much of the tests' work. So the pause grows with the time waited, to 50 ms, and up to 200 ms where the
 * condition is slow to answer, as a request is on a busy machine.
 */
function pauseMs(waitedMs: number, askingMs: number): number {
  return Math.min(5 + waitedMs / 4, Math.max(50, 20 * askingMs), 200);
}

/** Polls until the condition gives a truthy value, and returns it. A condition that throws has not come true yet. */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  what: string | (() => string),
  timeoutMs = 60_000,
): Promise<T> {
  const startedAt = performance.now();
  for (;;) {
    const askedAt = performance.now();
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    const now = performance.now();
    if (now - startedAt > timeoutMs) {
      const waitedFor = typeof what === 'string' ? what : what();
      throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${waitedFor}`, { cause });
    }
    await sleep(pauseMs(now - startedAt, now - askedAt));
  }
}
