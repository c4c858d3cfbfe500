import { findFinished } from '../state/jobs/find-finished.js';
import type { Handler } from './authority/context.js';
import { readPass } from './authority/tickets.js';

export const finishedJobs: Handler<'finishedJobs'> = async ({ pass, job_ids }, { caller, deps }) => {
  readPass(pass, caller);
  return { status: 'done', job_ids: await findFinished(deps.redis, { job_ids, for_guest: caller.isGuest }) };
};
