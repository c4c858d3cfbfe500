import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { sha256Hex } from '../../shared/contracts/ids.js';
import type { Deps } from '../deps.js';
import { ApiError } from '../http/api-error.js';
import type { Caller, Route } from '../http/route.js';

const ADMIN: Caller = { role: 'admin', name: null, tokenId: null };

/** Who is calling. Throws unless they have one of the roles, or are an admin. */
export async function authorize(
  request: IncomingMessage,
  roles: Route['roles'],
  { settings }: Deps,
): Promise<Caller> {
  if (!settings.adminToken || roles === 'anyone') return ADMIN;
  const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
  if (timingSafeEqual(Buffer.from(sha256Hex(token)), Buffer.from(sha256Hex(settings.adminToken))))
    return ADMIN;
  throw new ApiError(
    401,
    'unauthorized',
    'This needs a valid token: send "Authorization: Bearer TOKEN", or set BATON_TOKEN.',
  );
}
