import { useEffect, useState } from 'preact/hooks';
import { noteOutage } from './outage.js';
import { Refused, send } from './requests.js';

export const RETRY_MS = 1000;
// A slow answer, such as a search through every job, is asked for less often.
const REST_PER_WORK = 5;
const LONGEST_REST_MS = 10_000;

interface Polled<T> {
  value?: T;
  refusal?: string;
  /** The value is still that of the path before. */
  stale?: boolean;
}

const polls = new Set<() => Promise<void>>();

/** Resolves once every route on the page has answered, or failed to. */
export async function refreshAll(): Promise<void> {
  await Promise.all([...polls].map((ask) => ask()));
}

document.addEventListener('visibilitychange', () => document.hidden || refreshAll());

function poll<T>(path: string, everyMs: number | undefined, show: (polled: Polled<T>) => void): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let latest = 0;
  let known: { text: string; value: T } | undefined;
  /** The same answer gives the same object, so that what was made from it, such as a chart, is kept. */
  function parsed(text: string): T {
    if (text !== known?.text) known = { text, value: JSON.parse(text) };
    return known.value;
  }
  async function ask(): Promise<void> {
    clearTimeout(timer);
    const [turn, startedAt] = [++latest, performance.now()];
    const answer = await send('GET', path)
      .then((text): Polled<T> => ({ value: parsed(text) }))
      .catch((error: Error) => (error instanceof Refused ? { refusal: error.message } : error));
    if (turn !== latest) return;
    const away = answer instanceof Error;
    noteOutage(path, away ? answer.message : undefined);
    if (!away) show(answer);
    const restMs = Math.min(LONGEST_REST_MS, (performance.now() - startedAt) * REST_PER_WORK);
    const nextMs = away ? RETRY_MS : everyMs && Math.max(everyMs, restMs);
    if (nextMs && !document.hidden) timer = setTimeout(ask, nextMs);
  }
  polls.add(ask);
  void ask();
  return () => {
    latest++;
    clearTimeout(timer);
    polls.delete(ask);
    noteOutage(path, undefined);
  };
}

/**
 * Keeps a route's answer fresh, and keeps the last one through an outage. It polls because a browser allows
 * six connections to a host, which event streams in a few tabs would use up. Hidden tabs rest.
 * It also asks again whenever `version` changes.
 */
export function usePolled<T>(path: string | undefined, everyMs?: number, version?: string): Polled<T> {
  const [polled, setPolled] = useState<Polled<T> & { path?: string }>({});
  useEffect(
    () => (path ? poll<T>(path, everyMs, (answer) => setPolled({ ...answer, path })) : undefined),
    [path, everyMs, version],
  );
  return polled.path === path ? polled : { value: path ? polled.value : undefined, stale: true };
}
