import { z } from 'zod';
import type { FileEntry, Manifest } from '../../../shared/checkpoint/manifest-format.js';
import { isPlainPath, percentEncoded } from '../../../shared/contracts/file-urls.js';
import { baseNameOf } from '../../../shared/runtime/file-names.js';
import { ApiError, badRequest, quoted } from '../../api-error.js';
import { fileContent, isVerified } from '../../artifacts/file-content.js';
import { type HttpResult, route } from '../../route.js';
import { wantedRange } from './byte-range.js';
import { answerFromCheckpoint, checkpointParameters, type OpenCheckpoint } from './open-checkpoint.js';

const BYTES = 'application/octet-stream';
/** Only formats that cannot hold a script. */
const IMAGES = new Map([
  ['png', 'image/png'],
  ['jpg', 'image/jpeg'],
  ['jpeg', 'image/jpeg'],
  ['gif', 'image/gif'],
  ['webp', 'image/webp'],
]);
const MEDIA_TYPES = [BYTES, ...new Set(IMAGES.values())];

async function findFile(
  { jobId, id, tree }: OpenCheckpoint,
  path: string,
): Promise<{ manifest: Manifest; entry: FileEntry }> {
  for (const which of ['bare', 'whole'] as const) {
    const searched = await tree(which);
    const entry = searched.resolve(path);
    if (entry === 'outside')
      throw badRequest(`${quoted(path)} follows a link that leads outside the output folder.`);
    if (entry?.type === 'file') return { manifest: searched.manifest, entry };
    if (entry) {
      const message = `${quoted(path)} is a folder. GET /jobs/${jobId}/artifact?glob= gives one as an archive.`;
      throw new ApiError(404, 'file_not_found', message);
    }
  }
  const message = `Checkpoint ${id} has no file ${quoted(path)}. GET /jobs/${jobId}/files lists them.`;
  throw new ApiError(404, 'file_not_found', message);
}

/** Whatever a file holds, a browser must never take it for a page of this site. */
function downloadHeaders(path: string): Record<string, string> {
  const name = baseNameOf(path).slice(-255);
  const plain = name.replace(/[^\w.-]/g, '_');
  const exact = percentEncoded(name.toWellFormed()).replace(
    /['()*]/g,
    (mark) => `%${Buffer.from(mark).toString('hex')}`,
  );
  return {
    'content-type': IMAGES.get(/\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? '') ?? BYTES,
    'content-disposition': `attachment; filename="${plain}"${plain === name ? '' : `; filename*=UTF-8''${exact}`}`,
    'content-security-policy': "default-src 'none'; sandbox",
  };
}

export const getFile = route({
  method: 'get',
  path: '/jobs/{id}/files/{path}',
  summary: 'Download one file of a checkpoint, or a range of it',
  takesFileNames: true,
  roles: ['user'],
  parameters: {
    path: z.string().describe('The bytes of its path in the output folder, percent-encoded'),
    Range: z.string().describe('One range of bytes').optional(),
    'If-Range': z.string().describe('The ETag of an earlier answer').optional(),
    'If-None-Match': z.string().optional(),
  },
  query: z.object(checkpointParameters),
  responses: { 200: MEDIA_TYPES, 206: MEDIA_TYPES, 304: null },
  async handle(input, deps) {
    const { path = '' } = input.params;
    if (!isPlainPath(path))
      throw badRequest(
        `${quoted(path)} is no path inside the output folder. Give it as the list of files has it.`,
      );
    return answerFromCheckpoint(input, deps, async (checkpoint): Promise<HttpResult> => {
      const { manifest, entry } = await findFile(checkpoint, path);
      const { size } = entry;
      const etag = `"${entry.sha256}"`;
      if (input.headers['if-none-match']?.includes(etag)) return { status: 304, headers: { etag } };
      const range = wantedRange(input.headers, size, etag);
      if (range === 'unsatisfiable') {
        const { status, code, message } = new ApiError(
          416,
          'range_not_satisfiable',
          `The range lies outside ${quoted(path)}, which has ${size} bytes.`,
        );
        return {
          status,
          headers: { 'content-range': `bytes */${size}` },
          json: { error: { code, message } },
        };
      }
      const part = range === 'whole' ? { start: 0, end: size } : range;
      const headers = {
        ...downloadHeaders(path),
        etag,
        'accept-ranges': 'bytes',
        'content-length': String(part.end - part.start),
        ...(range !== 'whole' && { 'content-range': `bytes ${part.start}-${part.end - 1}/${size}` }),
        'baton-verified': String(isVerified(entry, part)),
      };
      const source = { store: deps.store, manifest, signal: input.signal };
      const stream = input.isHead ? [] : fileContent(source, entry, part);
      return { status: range === 'whole' ? 200 : 206, headers, stream };
    });
  },
});
