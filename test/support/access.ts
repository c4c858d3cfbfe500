import { request } from 'node:http';
import { type Token, TUNNEL_PROTOCOL } from '../../shared/contracts/access.js';
import type { Role } from '../../shared/contracts/states.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { Api } from './api.js';

export const ADMIN_TOKEN = 'admin-token-of-the-test';
export const silentLog = createLogger('test', { logLevel: 'silent' });
/** For a process that has nothing but its join URL and token. */
export const NO_BACKENDS = {
  BATON_REDIS_URL: undefined,
  BATON_STORE_URL: undefined,
  BATON_ADMIN_TOKEN: undefined,
};

/** A client with a new token. */
export async function withNewToken(admin: Api, name: string, role: Role = 'user') {
  const made = await admin.json<Token & { token: string }>('POST', '/tokens', { name, role });
  return Object.assign(new Api(admin.url), made);
}

/** The status with which a request for the tunnel to Redis is answered. */
export function tunnelStatus({ url, token }: Api): Promise<number | undefined> {
  const headers = {
    connection: 'upgrade',
    upgrade: TUNNEL_PROTOCOL,
    ...(token && { authorization: `Bearer ${token}` }),
  };
  return new Promise((resolve, reject) => {
    request(`${url}/join/redis`, { headers, agent: false })
      .on('upgrade', (response, socket) => resolve(socket.destroy() && response.statusCode))
      .on('response', (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end();
  });
}
