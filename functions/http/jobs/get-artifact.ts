import { z } from 'zod';
import { type Manifest, readManifest } from '../../../shared/checkpoint/manifest.js';
import { ApiError, quoted } from '../../api-error.js';
import { streamArtifact } from '../../artifacts/artifact.js';
import { route } from '../../route.js';
import {
  answerFromCheckpoint,
  checkpointParameters,
  globParameter,
  type OpenCheckpoint,
} from './open-checkpoint.js';

const MEDIA_TYPES = { 'tar.gz': 'application/gzip', zip: 'application/zip' } as const;

/** A link comes as the file that it leads to, which may not be among those that match. */
async function matchingPart(
  { id, tree }: OpenCheckpoint,
  globs: string[],
  signal: AbortSignal,
): Promise<Manifest> {
  const whole = await tree('whole');
  const files = await whole.select(globs, signal);
  if (files.length === 0) {
    const message = `No file of checkpoint ${id} matches ${globs.map(quoted).join(' or ')}.`;
    throw new ApiError(404, 'file_not_found', message);
  }
  return { ...whole.manifest, entries: files.map(({ path, entry }) => ({ ...entry, path })) };
}

export const getArtifact = route({
  method: 'get',
  path: '/jobs/{id}/artifact',
  summary: 'Download a checkpoint as an archive of the output folder',
  takesFileNames: true,
  roles: ['user'],
  query: z.object({
    format: z.enum(['tar.gz', 'zip'], 'must be tar.gz or zip').default('tar.gz'),
    ...checkpointParameters,
    glob: globParameter,
  }),
  responses: { 200: Object.values(MEDIA_TYPES) },
  handle(input, deps) {
    const { query, signal } = input;
    const { format, glob, strays } = query;
    const { store } = deps;
    return answerFromCheckpoint(input, deps, async (checkpoint) => {
      const { jobId, id } = checkpoint;
      const manifest = await (glob
        ? matchingPart(checkpoint, glob, signal)
        : readManifest(store, jobId, id, signal));
      const headers = {
        'content-type': MEDIA_TYPES[format],
        'content-disposition': `attachment; filename="${jobId}${strays ? '-strays' : ''}.${format}"`,
      };
      const stream = streamArtifact({ store, jobId, manifest, format, signal, picksMembers: Boolean(glob) });
      return { status: 200, headers, stream };
    });
  },
});
