import type { Deps } from '../deps.js';
import { sharedStep } from '../job-metrics/catch-up.js';
import { unhurried } from '../job-metrics/pace.js';
import { takeDue } from '../state/upkeep/take-due.js';
import { forEachJob } from './each-job.js';

const RETRY_AFTER_MS = 10_000;
const BATCHES_PER_SWEEP = 50;

// Every tick may raise this sweep. A second one would be no quicker, and behind a stalled store they would pile up.
let isSweeping = false;

/** Reads the numbers in the lines that logs have gained. Each job gets a step in turn, so a flood holds up no other. */
export async function readNewLines(deps: Deps): Promise<Record<string, number>> {
  let steps = 0;
  if (isSweeping) return { steps };
  isSweeping = true;
  try {
    for (let batch = 0; batch < BATCHES_PER_SWEEP; batch++) {
      const { job_ids } = await takeDue(deps.redis, 'unread-logs', RETRY_AFTER_MS);
      if (job_ids.length === 0) break;
      await forEachJob(deps, job_ids, (jobId) => sharedStep(deps, jobId, unhurried));
      steps += job_ids.length;
    }
    return { steps };
  } finally {
    isSweeping = false;
  }
}
