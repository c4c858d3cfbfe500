import { useEffect, useRef, useState } from 'preact/hooks';
import type { JobMetrics } from '../../../../shared/contracts/metrics.js';
import { RETRY_MS } from '../api/polling.js';
import { send } from '../api/requests.js';

const WAIT_SECONDS = 0.5;
const REST_MS = 500;

interface Known {
  value?: JobMetrics;
  problem?: string;
}

/**
 * A job's series. They are asked for again only while the server is behind, or when `version` has changed. One
 * request at a time, so that a log which grows faster than they are answered still gets its curves.
 */
export function useJobMetrics(jobId: string, version: string): Known {
  const [known, setKnown] = useState<Known>({});
  const [turn, setTurn] = useState(0);
  const state = useRef<{ answered?: string; isAsking: boolean }>({ isAsking: false }).current;

  async function ask(): Promise<void> {
    state.isAsking = true;
    let restMs = REST_MS;
    try {
      const value: JobMetrics = JSON.parse(await send('GET', `jobs/${jobId}/metrics?wait=${WAIT_SECONDS}`));
      state.answered = value.unread_lines === 0 ? version : undefined;
      setKnown({ value });
    } catch (error) {
      setKnown(({ value }) => ({ value, problem: (error as Error).message }));
      restMs = 3 * RETRY_MS;
    }
    setTimeout(() => {
      state.isAsking = false;
      setTurn((turns) => turns + 1);
    }, restMs);
  }

  useEffect(() => {
    if (!state.isAsking && state.answered !== version) void ask();
  }, [version, turn]);
  return known;
}
