import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 10;

/** A loop over any number of items that lets heartbeats run in between. */
export async function forEachSliced<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let count = 0;
  let sliceEnd = performance.now() + SLICE_MS;
  for (const item of items) {
    visit(item);
    if (++count % 128 === 0 && performance.now() > sliceEnd) {
      await nextTurn();
      sliceEnd = performance.now() + SLICE_MS;
    }
  }
}

/** Works on `width` items at once. The first failure aborts the others, and is thrown once they have ended. */
export async function inParallel<T>(
  items: Iterable<T>,
  width: number,
  outer: AbortSignal | undefined,
  work: (item: T, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const onAbort = (): void => controller.abort(outer?.reason);
  outer?.addEventListener('abort', onAbort);
  const queue = items[Symbol.iterator]();
  const takeTurns = async (): Promise<void> => {
    for (let next = queue.next(); !next.done && !signal.aborted; next = queue.next()) {
      await work(next.value, signal);
    }
  };
  await Promise.all(
    Array.from({ length: width }, () => takeTurns().catch((error) => controller.abort(error))),
  );
  outer?.removeEventListener('abort', onAbort);
  signal.throwIfAborted();
}

/** The results of `fetch` in order, with up to `depth` of them on their way. */
export async function* readingAhead<T, R>(
  items: Iterable<T>,
  depth: number,
  fetch: (item: T) => Promise<R>,
): AsyncGenerator<R> {
  const coming: Promise<R>[] = [];
  for (const item of items) {
    const result = fetch(item);
    // Its failure is thrown when its turn comes.
    result.catch(() => {});
    coming.push(result);
    if (coming.length >= depth) yield await (coming.shift() as Promise<R>);
  }
  for (const result of coming) yield await result;
}
