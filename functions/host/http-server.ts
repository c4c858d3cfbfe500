import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer, IncomingMessage, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Settings } from '../../shared/config/settings.js';
import { TUNNEL_PROTOCOL } from '../../shared/contracts/access.js';
import { codeOf, messageOf, UserError } from '../../shared/runtime/errors.js';
import { isLoopback } from './browser-guard.js';

export interface Listening {
  url: string;
  close(): Promise<void>;
}

// Requests under way get this long to finish. Log streams never would, and their clients reconnect.
const CLOSE_GRACE_MS = 1000;

/**
 * Counts only a tunnel's request as an upgrade. Node passes no upgrade to the app, and Java and `curl --http2` send
 * "Upgrade: h2c" with ordinary requests.
 */
class TunnelAwareRequest extends IncomingMessage {
  get upgrade(): boolean {
    return this.headers.upgrade === TUNNEL_PROTOCOL;
  }

  set upgrade(_offered: boolean) {}
}

async function makeServer(
  app: RequestListener,
  { tlsCertFile, tlsKeyFile, keepaliveMs }: Settings,
): Promise<Server> {
  // No limit on a whole request, since a dataset may take hours; keepalive finds the clients that vanished.
  const options = {
    IncomingMessage: TunnelAwareRequest,
    requestTimeout: 0,
    // By default, this too would have no limit once `requestTimeout` is 0.
    headersTimeout: 70_000,
    keepAliveTimeout: 65_000,
    keepAlive: keepaliveMs > 0,
    keepAliveInitialDelay: keepaliveMs,
  };
  if (!tlsCertFile || !tlsKeyFile) return createServer(options, app);
  try {
    return createTlsServer(
      { ...options, cert: await readFile(tlsCertFile), key: await readFile(tlsKeyFile) },
      app,
    );
  } catch (error) {
    throw new UserError(
      `BATON_TLS_CERT_FILE and BATON_TLS_KEY_FILE must be a PEM certificate and its key: ${messageOf(error)}`,
    );
  }
}

export function checkMayListen({ host, adminToken }: Settings): void {
  if (adminToken || isLoopback(host)) return;
  throw new UserError(
    `Listening on ${host} needs BATON_ADMIN_TOKEN, because anyone who reaches the API can run code on the workers.`,
  );
}

export async function listen(
  app: RequestListener,
  tunnel: (request: IncomingMessage, socket: Duplex) => void,
  settings: Settings,
): Promise<Listening> {
  const { host, port } = settings;
  const server = await makeServer(app, settings);
  const tunnels = new Set<Duplex>();
  server.on('upgrade', (request, socket, early) => {
    tunnels.add(socket);
    socket.on('error', () => {}).once('close', () => tunnels.delete(socket));
    socket.unshift(early);
    tunnel(request, socket);
  });
  await once(server.listen(port, host), 'listening').catch((error) => {
    const cause =
      codeOf(error) === 'EADDRINUSE' ? 'it is in use. Choose another with --port' : messageOf(error);
    throw new UserError(`Cannot listen on port ${port} of ${host}: ${cause}.`);
  });
  const scheme = settings.tlsCertFile ? 'https' : 'http';
  return {
    url: `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const cutOff = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
      const closed = new Promise((resolve) => server.close(resolve));
      server.removeAllListeners('upgrade').on('upgrade', (_request, socket) => socket.destroy());
      for (const socket of tunnels) socket.destroy();
      await closed;
      clearTimeout(cutOff);
    },
  };
}
