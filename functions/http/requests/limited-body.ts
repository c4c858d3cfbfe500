import { formatBytes } from '../../../shared/runtime/units.js';
import { ApiError, tooLarge } from '../../api-error.js';
import type { HttpInput } from '../../route.js';

export interface SizeLimit {
  bytes: number;
  /** The setting that raises it. */
  variable: string;
  remedy?: string;
}

function overLimit({ bytes, variable, remedy }: SizeLimit): ApiError {
  return tooLarge(
    `The body is larger than ${formatBytes(bytes)} (${variable}).${remedy ? ` ${remedy}` : ''}`,
  );
}

async function* countedChunks({ body }: HttpInput, limit: SizeLimit): AsyncGenerator<Buffer> {
  let bytes = 0;
  try {
    // The connection must outlive a refusal, or the client would never see the answer.
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      bytes += chunk.length;
      if (bytes > limit.bytes) break;
      yield chunk;
    }
  } catch {
    throw new ApiError(
      400,
      'upload_cut_off',
      'The body was cut off, and nothing of it was kept. Send it again.',
    );
  }
  if (bytes > limit.bytes) throw overLimit(limit);
}

/** The request's chunks. Throws at once if its declared length is over the limit. */
export function limitedBody(input: HttpInput, limit: SizeLimit): AsyncGenerator<Buffer> {
  if (Number(input.headers['content-length']) > limit.bytes) throw overLimit(limit);
  return countedChunks(input, limit);
}
