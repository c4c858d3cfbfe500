import { Outage } from './errors.js';

/** Waits for `ms`, or until the signal aborts. Never throws. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  // Not the timer of node:timers/promises, which builds an error with its stack for each abort.
  return new Doorbell().wait(ms, signal);
}

/** Settles like `work`, unless the signal aborts first: then it throws the signal's reason. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    if (signal.aborted) onAbort();
    signal.addEventListener('abort', onAbort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

/** Settles like `work`, or throws an Outage with `message` after `ms`. The work itself goes on. */
export function withinTime<T>(work: Promise<T>, ms: number, message: string, Failure = Outage): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Failure(message)), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** From half to one and a half times `ms`, so that processes that failed together do not all try again together. */
export function jittered(ms: number): number {
  return ms * (0.5 + Math.random());
}

/** Repeats `work` for as long as it throws an Outage. Throws the signal's reason once that aborts. */
export async function outlastOutage<T>(
  work: () => Promise<T>,
  signal: AbortSignal,
  onOutage?: (outage: Outage) => void,
): Promise<T> {
  for (let delayMs = 50; ; delayMs = Math.min(delayMs * 2, 1000)) {
    signal.throwIfAborted();
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Outage)) throw error;
      onOutage?.(error);
      await pause(jittered(delayMs), signal);
    }
  }
}

/** A value that comes later. The first that is given counts. */
export class Deferred<Value> {
  isResolved = false;
  value: Value | undefined;
  private settle: (value: Value) => void = () => {};
  readonly promise = new Promise<Value>((resolve) => {
    this.settle = resolve;
  });

  resolve(value: Value): void {
    if (this.isResolved) return;
    [this.isResolved, this.value] = [true, value];
    this.settle(value);
  }
}

/** Lets a loop sleep until there is news. A ring while the loop is busy ends its next wait at once. */
export class Doorbell {
  private rung = false;
  private wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  async wait(atMostMs: number, signal?: AbortSignal): Promise<void> {
    if (!this.rung && !signal?.aborted) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, Math.max(0, atMostMs));
        signal?.addEventListener('abort', this.ring, { once: true });
      });
      clearTimeout(timer);
      signal?.removeEventListener('abort', this.ring);
    }
    this.rung = false;
  }
}
