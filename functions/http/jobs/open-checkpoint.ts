import { z } from 'zod';
import { CheckpointDamaged, readBareManifest, readManifest } from '../../../shared/checkpoint/manifest.js';
import { straysOf } from '../../../shared/contracts/job-state.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { ApiError, badRequest } from '../../api-error.js';
import { OutputTree } from '../../artifacts/output-tree.js';
import type { Deps } from '../../deps.js';
import type { HttpInput, HttpResult } from '../../route.js';
import { keepPinned } from '../../state/records/checkpoint-pin.js';
import { textParameter, truthParameter } from '../requests/query.js';
import { checkpointNotFound, findJob } from './find-job.js';

const TREE_KEPT_MS = 15_000;
const MOST_GLOBS = 100;

/** A checkpoint never changes, and its pages and files tend to be asked for in a row. */
const trees = new PromiseCache<OutputTree>(4, TREE_KEPT_MS);

export const checkpointParameters = {
  checkpoint: textParameter.describe('The id of a kept checkpoint; by default the latest').optional(),
  strays: truthParameter.describe('The models that were saved outside the output folder, instead').optional(),
};

export const globParameter = z
  .preprocess(
    (given) => (typeof given === 'string' ? [given] : given),
    z
      .array(textParameter.min(1, 'must not be empty'))
      .max(MOST_GLOBS, `must be given at most ${MOST_GLOBS} times`),
  )
  .describe('Only the files that match one of these')
  .optional();

interface Wanted {
  checkpoint?: string | undefined;
  strays?: boolean | undefined;
}

export interface OpenCheckpoint {
  jobId: string;
  id: string;
  /** The bare tree is cheaper to read, but lacks the small files that are listed only in a pack's own index. */
  tree(which: 'whole' | 'bare'): Promise<OutputTree>;
}

function straysNotFound(): ApiError {
  const message =
    'The job has no strays. Models that its script saves outside the output folder are stored when an attempt ends.';
  return new ApiError(404, 'checkpoint_not_found', message);
}

function treeOf({ store }: Deps, jobId: string, id: string, which: 'whole' | 'bare'): Promise<OutputTree> {
  const key = `${jobId}/${id}/${which}`;
  return trees.get(key, async () => {
    setTimeout(() => trees.forget(key), TREE_KEPT_MS).unref();
    return OutputTree.of(await (which === 'bare' ? readBareManifest : readManifest)(store, jobId, id));
  });
}

async function pinWanted(
  input: HttpInput<Wanted>,
  deps: Deps,
): Promise<OpenCheckpoint & { release(): void }> {
  const { checkpoint: wanted, strays } = input.query;
  if (wanted && strays) throw badRequest('Strays belong to no checkpoint. Ask for one or the other.');
  // The latest can be rotated out between the two steps; then there is a later one.
  for (;;) {
    const { job_id: jobId, checkpoints, attempts } = await findJob(input, deps);
    const stray = straysOf({ attempts });
    const found =
      strays || (wanted && wanted === stray?.id)
        ? stray
        : checkpoints.find(({ id }) => !wanted || id === wanted);
    if (!found) throw strays ? straysNotFound() : checkpointNotFound(jobId, wanted);
    const { id } = found;
    const release = await keepPinned(deps.redis, jobId, id);
    if (release) return { jobId, id, release, tree: (which) => treeOf(deps, jobId, id, which) };
  }
}

function asAnswer(error: unknown): unknown {
  if (!(error instanceof CheckpointDamaged)) return error;
  return new ApiError(
    500,
    'checkpoint_damaged',
    `${error.message}. Ask for an earlier one with ?checkpoint=.`,
  );
}

/** Answers from the checkpoint that the query names, which stays pinned until the answer has been sent. */
export async function answerFromCheckpoint(
  input: HttpInput<Wanted>,
  deps: Deps,
  answer: (checkpoint: OpenCheckpoint) => Promise<HttpResult>,
): Promise<HttpResult> {
  const { release, ...checkpoint } = await pinWanted(input, deps);
  const result = await answer(checkpoint).catch((error) => {
    release();
    throw asAnswer(error);
  });
  async function* pinnedStream(): AsyncGenerator<string | Buffer> {
    try {
      yield* result.stream ?? [];
    } catch (error) {
      throw asAnswer(error);
    } finally {
      release();
    }
  }
  const headers = { ...result.headers, 'baton-checkpoint': checkpoint.id };
  if (result.stream) return { ...result, headers, stream: pinnedStream() };
  release();
  return { ...result, headers };
}
