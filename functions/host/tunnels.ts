import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { TUNNEL_PROTOCOL } from '../../shared/contracts/access.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { ApiError } from '../api-error.js';
import type { Deps } from '../deps.js';
import { requireLegacyJoin } from '../http/join/legacy.js';
import { redisTunnel } from '../http/join/redis-tunnel.js';
import { openRedisSocket } from '../state/redis-socket.js';
import { authorize, closeOnRevocation } from './access.js';
import { refuseForged } from './browser-guard.js';

function head(status: number, ...headers: string[]): string {
  return [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...headers, '\r\n'].join('\r\n');
}

function refuse(client: Duplex, error: unknown): void {
  const { status, code, message } =
    error instanceof ApiError ? error : new ApiError(503, 'unavailable', messageOf(error));
  const body = JSON.stringify({ error: { code, message } });
  const headers = ['content-type: application/json', `content-length: ${Buffer.byteLength(body)}`];
  client.end(head(status, 'connection: close', ...headers) + body, () => client.destroy());
}

/** Redis takes a worker's closed connection as a sign of its death, so either end takes the other with it. */
function splice(from: Duplex, to: Duplex): void {
  from.pipe(to);
  to.once('finish', () => to.destroy());
  from.once('close', () => from.readableEnded || to.destroy());
}

/** Turns a joined worker's request into a connection to Redis. The worker never learns Redis's password. */
export async function openTunnel(request: IncomingMessage, client: Duplex, deps: Deps): Promise<void> {
  try {
    refuseForged(request, deps.settings.adminToken !== undefined);
    const caller = await authorize(request, redisTunnel.roles, deps);
    if (request.method !== 'GET' || request.url !== redisTunnel.path)
      throw new ApiError(404, 'route_not_found', `Only GET ${redisTunnel.path} can be upgraded.`);
    requireLegacyJoin(caller, deps);
    const redis = await openRedisSocket(deps.redis);
    if (client.destroyed) return void redis.destroy();
    client.write(head(101, 'connection: upgrade', `upgrade: ${TUNNEL_PROTOCOL}`));
    splice(client, redis);
    splice(redis, client);
    closeOnRevocation(client, caller, deps);
  } catch (error) {
    refuse(client, error);
  }
}
