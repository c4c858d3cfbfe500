import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/** Polls until the condition gives a truthy value, and returns it. A condition that throws has not come true yet. */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  what: string | (() => string),
  timeoutMs = 60_000,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let delayMs = 5; ; delayMs = Math.min(delayMs * 1.5, 50)) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) {
      const waitedFor = typeof what === 'string' ? what : what();
      throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${waitedFor}`, { cause });
    }
    await sleep(delayMs);
  }
}
