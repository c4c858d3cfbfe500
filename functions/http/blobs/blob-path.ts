import { z } from 'zod';
import { badRequest } from '../../api-error.js';
import type { HttpInput } from '../../route.js';

const BLOB_HASH = /^(?:sha256:)?([0-9a-fA-F]{64})$/;

export const blobPath = { sha256: z.string().regex(BLOB_HASH) };

export function blobHashOf({ params }: HttpInput): string {
  const hash = BLOB_HASH.exec(params.sha256?.toLowerCase() ?? '')?.[1];
  if (!hash) throw badRequest('A blob is named by the 64 hexadecimal digits of its SHA-256.');
  return hash;
}
