import type { Deps } from '../deps.js';
import { sharedStep } from '../job-metrics/catch-up.js';
import { unhurried } from '../job-metrics/pace.js';
import { workOff } from './each-job.js';

const RETRY_AFTER_MS = 10_000;

// Every tick may raise this sweep. A second one would be no quicker, and behind a stalled store they would pile up.
let isSweeping = false;

/** Reads the numbers in the lines that logs have gained. Each job gets a step in turn, so a flood holds up no other. */
export async function readNewLines(deps: Deps): Promise<Record<string, number>> {
  if (isSweeping) return { steps: 0 };
  isSweeping = true;
  try {
    const step = (jobId: string): Promise<void> => sharedStep(deps, jobId, unhurried);
    return { steps: await workOff(deps, 'unread-logs', RETRY_AFTER_MS, step) };
  } finally {
    isSweeping = false;
  }
}
