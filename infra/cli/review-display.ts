import type { Baton } from '../../shared/client/baton.js';
import { ApiError } from '../../shared/client/errors.js';
import type { Review } from '../../shared/contracts/review.js';
import { describeReview } from '../../shared/contracts/review-words.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { revealed, revealedName } from '../../shared/runtime/revealed.js';
import { print } from './terminal.js';

export interface ShownRequest {
  spec: JobSpec;
  /** Null for a user, who reviews nothing, and for a job that no worker has been given. */
  review: Review | null;
}

export async function readRequest({ connection }: Baton, jobId: string): Promise<ShownRequest> {
  const [{ spec }, review] = await Promise.all([
    connection.call<{ spec: JobSpec }>('GET', `/jobs/${jobId}/request`),
    connection.call<Review>('GET', `/jobs/${jobId}/review`).catch((error) => {
      if (error instanceof ApiError && error.status < 500) return null;
      throw error;
    }),
  ]);
  return { spec, review };
}

/** As YAML, with what a reviewer should know besides in comments. */
export async function printRequest({ spec, review }: ShownRequest): Promise<void> {
  if (review?.status === 'waiting') {
    const { job_id, name, submitted_by } = review;
    const named = name ? ` (${revealedName(name)})` : '';
    print(`# Job ${job_id}${named} was sent by ${submitted_by ?? 'an admin'}.`);
    print(`# ${revealedName(describeReview(review))}`);
  }
  const { stringify } = await import('yaml');
  const given = Object.entries({ ...spec, nodes: spec.nodes > 1 && spec.nodes }).filter(
    ([, value]) => !/^(null|false|\[]|{})$/.test(JSON.stringify(value)),
  );
  print(revealed(stringify(Object.fromEntries(given), { blockQuote: 'literal' })).trimEnd());
}
