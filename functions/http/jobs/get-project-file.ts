import { z } from 'zod';
import { FilePreview, type ProjectFile } from '../../../shared/contracts/review.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { KIB } from '../../../shared/runtime/units.js';
import { ApiError, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import { type HttpInput, route } from '../../route.js';
import { findProject } from './find-project.js';

const PREVIEW_BYTES = 256 * KIB;
const query = z.object({ path: z.string('must be given once').describe('As the list of files has it') });

async function findFile(
  input: HttpInput<z.infer<typeof query>>,
  deps: Deps,
): Promise<ProjectFile & { content: AsyncGenerator<Buffer> }> {
  const { path } = input.query;
  const project = await findProject(input, deps);
  const file = (await project.files()).find((each) => each.path === path);
  if (file?.link === null) return { ...file, content: project.content(file, input.signal) };
  const message = file
    ? `${quoted(path)} is a link to ${quoted(file.link ?? '')}, and has no content of its own.`
    : `The project has no file ${quoted(path)}.`;
  throw new ApiError(404, 'file_not_found', message);
}

async function startOf(content: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of content) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > PREVIEW_BYTES) break;
  }
  return Buffer.concat(chunks, Math.min(bytes, PREVIEW_BYTES));
}

export const getProjectFile = route({
  method: 'get',
  path: '/jobs/{id}/project/file',
  summary: "Download one file of a job's project",
  roles: ['user', ...WORKER_ROLES],
  query,
  responses: { 200: ['application/octet-stream'] },
  async handle(input, deps) {
    const { path, content } = await findFile(input, deps);
    const name = (path.split('/').at(-1) ?? '').replace(/[^\w.-]/g, '_').slice(-200);
    const headers = {
      // Whatever it holds, a browser must never take it for a page of this site.
      'content-type': 'application/octet-stream',
      'content-disposition': `attachment; filename="${name}"`,
      'content-security-policy': "default-src 'none'; sandbox",
    };
    // With no length announced, a file that fails its checksum at the very end still breaks the download.
    return { status: 200, headers, stream: content };
  },
});

export const previewProjectFile = route({
  method: 'get',
  path: '/jobs/{id}/project/preview',
  summary: "The start of one file of a job's project, as text",
  roles: ['user', ...WORKER_ROLES],
  query,
  responses: { 200: FilePreview },
  async handle(input, deps) {
    const { path, size, content } = await findFile(input, deps);
    const start = await startOf(content);
    const text = start.includes(0) ? null : start.toString();
    const preview: FilePreview = { path, size, text, truncated: size > start.length };
    return { status: 200, json: preview };
  },
});
