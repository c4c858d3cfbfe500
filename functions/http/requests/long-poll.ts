import { Outage } from '../../../shared/runtime/errors.js';
import { Doorbell } from '../../../shared/runtime/waiting.js';

interface Poll<T> {
  first: T;
  seconds: number;
  signal: AbortSignal;
  everyMs: number;
  read(): Promise<T>;
  isFinal(value: T): boolean;
  /** Calls back when there may be news; returns how to stop that. */
  listen?(onNews: () => void): () => void;
}

/** Reads until the value is final or the time is up. The caller asked to wait, so an outage meanwhile is waited out too. */
export async function longPoll<T>({
  first,
  seconds,
  signal,
  everyMs,
  read,
  isFinal,
  listen,
}: Poll<T>): Promise<T> {
  if (seconds === 0 || isFinal(first)) return first;
  const deadline = performance.now() + seconds * 1000;
  const bell = new Doorbell();
  const stopListening = listen?.(bell.ring);
  try {
    for (;;) {
      await bell.wait(Math.min(everyMs, deadline - performance.now()), signal);
      const last = signal.aborted || performance.now() >= deadline;
      try {
        const value = await read();
        if (last || isFinal(value)) return value;
      } catch (error) {
        if (last || !(error instanceof Outage)) throw error;
      }
    }
  } finally {
    stopListening?.();
  }
}
