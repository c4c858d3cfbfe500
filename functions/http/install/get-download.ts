import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { KIB } from '../../../shared/runtime/units.js';
import { ApiError, quoted } from '../../api-error.js';
import { ownDownloads } from '../../install/downloads.js';
import { route } from '../../route.js';

export const getDownload = route({
  method: 'get',
  path: '/install/{sha256}',
  summary:
    "What install.sh downloads: Baton as a tar, or the head's Node. The hash is of the inflated bytes.",
  roles: WORKER_ROLES,
  responses: { 200: ['application/gzip'] },
  async handle({ params: { sha256 = '' } }) {
    const download = Object.values(await ownDownloads()).find((each) => each?.sha256 === sha256);
    if (!download) {
      throw new ApiError(
        404,
        'file_not_found',
        `This head has no download with the hash ${quoted(sha256)}. Its Baton or its Node is not the one that ` +
          'the script was made for: get a new line from it.',
      );
    }
    // A failure reaches the reader of the last stream, so the callback has nothing to do.
    const stream = pipeline(download.read(), createGzip({ level: 1, chunkSize: 256 * KIB }), () => {});
    return { status: 200, headers: { 'content-type': 'application/gzip' }, stream };
  },
});
