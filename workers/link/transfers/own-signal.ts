import { setMaxListeners } from 'node:events';

/** A signal for the many requests of one transfer. It aborts with the caller's, or when `end` is called. */
export function withOwnSignal(outer: AbortSignal | undefined): {
  signal: AbortSignal;
  end(reason?: unknown): void;
} {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const follow = (): void => controller.abort(outer?.reason);
  if (outer?.aborted) follow();
  else outer?.addEventListener('abort', follow, { once: true });
  return {
    signal: controller.signal,
    end(reason) {
      outer?.removeEventListener('abort', follow);
      controller.abort(reason);
    },
  };
}
