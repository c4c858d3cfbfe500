import { z } from 'zod';
import { CheckpointDamaged, readManifest } from '../../../shared/checkpoint/manifest.js';
import { straysOf } from '../../../shared/contracts/job-state.js';
import { ApiError, badRequest } from '../../api-error.js';
import { streamArtifact } from '../../artifacts/artifact.js';
import type { Deps } from '../../deps.js';
import { type HttpInput, route } from '../../route.js';
import { keepPinned } from '../../state/records/checkpoint-pin.js';
import { textParameter, truthParameter } from '../requests/query.js';
import { checkpointNotFound, findJob } from './find-job.js';

const MEDIA_TYPES = { 'tar.gz': 'application/gzip', zip: 'application/zip' } as const;

const query = z.object({
  format: z.enum(['tar.gz', 'zip'], 'must be tar.gz or zip').default('tar.gz'),
  checkpoint: textParameter.describe('The id of a kept checkpoint; by default the latest').optional(),
  strays: truthParameter.describe('The models that were saved outside the output folder, instead').optional(),
});
type Input = HttpInput<z.infer<typeof query>>;

interface Pinned {
  jobId: string;
  checkpointId: string;
  release(): void;
}

function straysNotFound(): ApiError {
  const message =
    'The job has no strays. Models that its script saves outside the output folder are stored when an attempt ends.';
  return new ApiError(404, 'checkpoint_not_found', message);
}

async function pinWanted(input: Input, deps: Deps): Promise<Pinned> {
  const { checkpoint: wanted, strays } = input.query;
  if (wanted && strays) throw badRequest('Strays belong to no checkpoint. Ask for one or the other.');
  // The latest can be rotated out between the two steps; then there is a later one.
  for (;;) {
    const { job_id: jobId, checkpoints, attempts } = await findJob(input, deps);
    const found = strays ? straysOf({ attempts }) : checkpoints.find(({ id }) => !wanted || id === wanted);
    if (!found) throw strays ? straysNotFound() : checkpointNotFound(jobId, wanted);
    const checkpointId = found.id;
    const release = await keepPinned(deps.redis, jobId, checkpointId);
    if (release) return { jobId, checkpointId, release };
  }
}

async function* archive(
  { jobId, checkpointId, release }: Pinned,
  { query: { format }, signal }: Input,
  { store }: Deps,
): AsyncGenerator<Buffer> {
  try {
    const manifest = await readManifest(store, jobId, checkpointId, signal);
    yield* streamArtifact({ store, jobId, manifest, format, signal });
  } catch (error) {
    if (!(error instanceof CheckpointDamaged)) throw error;
    throw new ApiError(
      500,
      'checkpoint_damaged',
      `${error.message}. Ask for an earlier one with ?checkpoint=.`,
    );
  } finally {
    release();
  }
}

export const getArtifact = route({
  method: 'get',
  path: '/jobs/{id}/artifact',
  summary: 'Download a checkpoint as an archive of the output folder',
  roles: ['user'],
  query,
  responses: { 200: Object.values(MEDIA_TYPES) },
  async handle(input, deps) {
    const pinned = await pinWanted(input, deps);
    const name = pinned.jobId + (input.query.strays ? '-strays' : '');
    const headers = {
      'content-type': MEDIA_TYPES[input.query.format],
      'content-disposition': `attachment; filename="${name}.${input.query.format}"`,
      'baton-checkpoint': pinned.checkpointId,
    };
    return { status: 200, headers, stream: archive(pinned, input, deps) };
  },
});
