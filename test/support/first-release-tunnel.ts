import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Socket } from 'node:net';
import { AbstractConnector } from 'ioredis';
import { TUNNEL_PROTOCOL } from '../../shared/contracts/access.js';
import { connectRedis, type Redis } from '../../shared/queues/redis.js';
import { messageOf } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import type { JoinLink } from './first-release-link.js';

const DISCONNECT_MS = 100;

function openTunnel(link: JoinLink): Promise<Socket> {
  const { connectTimeoutMs, keepaliveMs } = link.network;
  const request = (link.url.startsWith('https:') ? httpsRequest : httpRequest)(`${link.url}/join/redis`, {
    agent: false,
    headers: { ...link.headers, connection: 'upgrade', upgrade: TUNNEL_PROTOCOL },
  });
  const timer = setTimeout(() => request.destroy(new Error('no answer')), connectTimeoutMs);
  return new Promise<Socket>((resolve, reject) => {
    request.on('error', reject);
    request.on('response', (response) => link.refusalOf(response).then(reject, reject));
    // Redis never speaks first, so nothing has come after the head.
    request.on('upgrade', (_response, socket) => resolve(socket.setKeepAlive(keepaliveMs > 0, keepaliveMs)));
    request.end();
  }).finally(() => clearTimeout(timer));
}

/** Redis through the API's own port. Duplicates of this connection each open a tunnel of their own. */
export function connectRedisThrough(link: JoinLink, log: Logger): Redis {
  class TunnelConnector extends AbstractConnector {
    constructor() {
      super(DISCONNECT_MS);
    }

    /** ioredis gives up for good if this rejects, and tries again if it is handed a dead socket. */
    async connect(): Promise<Socket> {
      this.connecting = true;
      this.firstError = undefined;
      const socket = await openTunnel(link).catch((error) => {
        this.firstError = new Error(`through ${link.url}: ${messageOf(error)}`);
        return new Socket().destroy();
      });
      this.stream = socket.on('error', () => {});
      return this.connecting ? socket : socket.destroy();
    }
  }
  // A maintenance notice names another address of Redis, which only the API can reach.
  return connectRedis('redis://tunnel', link.network, log, {
    Connector: TunnelConnector,
    maintNotifications: 'disabled',
  });
}
