import { z } from 'zod';
import { FileList, type OutputFile } from '../../../shared/contracts/files.js';
import { badRequest } from '../../api-error.js';
import type { NamedFile } from '../../artifacts/output-tree.js';
import { route } from '../../route.js';
import { wholeParameter } from '../requests/query.js';
import { answerFromCheckpoint, checkpointParameters, globParameter } from './open-checkpoint.js';

const LAST_MS = Date.UTC(9999, 0);

function fileView({ path, entry }: NamedFile): OutputFile {
  const { size, sha256, mtime_us } = entry;
  const modified_at = new Date(Math.min(Math.max(0, mtime_us / 1000), LAST_MS)).toISOString();
  return { path, size, sha256, modified_at, ...(entry.path !== path && { link: entry.path }) };
}

export const listFiles = route({
  method: 'get',
  path: '/jobs/{id}/files',
  summary: 'List the files of a checkpoint, by path',
  takesFileNames: true,
  roles: ['user'],
  query: z.object({
    ...checkpointParameters,
    glob: globParameter,
    limit: wholeParameter(1, 10_000).default(1000),
    cursor: z
      .string()
      .regex(/^[\w-]{1,60}\.\d{1,9}$/, 'must be the next_cursor of an earlier answer')
      .optional(),
  }),
  responses: { 200: FileList },
  async handle(input, deps) {
    const { checkpoint, glob = [], limit, cursor } = input.query;
    const [listed, position = 0] = cursor?.split('.') ?? [];
    if (listed && checkpoint && listed !== checkpoint)
      throw badRequest(`The cursor belongs to checkpoint ${listed}, not to the one that is asked for.`);
    const query = listed ? { checkpoint: listed } : input.query;
    return answerFromCheckpoint({ ...input, query }, deps, async ({ id, tree }) => {
      const files = await (await tree('whole')).select(glob, input.signal);
      const end = Number(position) + limit;
      const list: FileList = {
        checkpoint: id,
        files: files.slice(Number(position), end).map(fileView),
        total: files.length,
        total_bytes: files.reduce((sum, { entry }) => sum + entry.size, 0),
        next_cursor: end < files.length ? `${id}.${end}` : null,
      };
      return { status: 200, json: list };
    });
  },
});
