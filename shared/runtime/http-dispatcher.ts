import type { Socket } from 'node:net';
import { Agent, buildConnector, Client, type Dispatcher, Pool, Socks5ProxyAgent } from 'undici';
import { tlsFaultOf, trustedAuthorities } from './authorities.js';
import { messageOf } from './errors.js';
import { bareHost, lastResortFor, portOf, proxyFor } from './proxies.js';
import { basicAuthorization } from './url-login.js';

interface Timeouts {
  connectTimeoutMs: number;
  keepaliveMs: number;
  stallTimeoutMs: number;
}

/** undici has no public way to get the bare socket, and its own pool for SOCKS takes no time-outs. */
type SocksDialler = { createSocks5Connection(host: string, port: number): Promise<Socket> };

const LOGIN_REQUIRED = 407;

function connectorTo(url: URL, { connectTimeoutMs, keepaliveMs }: Timeouts): buildConnector.connector {
  return buildConnector({
    timeout: connectTimeoutMs,
    keepAlive: keepaliveMs > 0,
    keepAliveInitialDelay: keepaliveMs,
    ...(url.protocol === 'https:' && { secureContext: trustedAuthorities() }),
  });
}

/** With `httpSocket`, only begins TLS on it. */
function dial(connector: buildConnector.connector, url: URL, httpSocket?: Socket): Promise<Socket> {
  const { host, protocol, port } = url;
  return new Promise((resolve, reject) =>
    connector({ hostname: bareHost(url.hostname), host, protocol, port, httpSocket }, (error, socket) =>
      error ? reject(error) : resolve(socket),
    ),
  );
}

/** The messages of such errors reach people, so each gets its remedy here. */
function asConnector(open: () => Promise<Socket>): buildConnector.connector {
  return (_target, done) =>
    void open().then(
      (socket) => done(null, socket),
      (error) => done(Object.assign(error, { message: tlsFaultOf(error) ?? messageOf(error) }), null),
    );
}

function loginFor(proxy: URL): Record<string, string> {
  const login = basicAuthorization(proxy);
  return login ? { 'proxy-authorization': login } : {};
}

/** Drops the error's code, from which callers would conclude that the target is at fault. */
function blamingProxy(proxy: URL, error: unknown): Error {
  const cause = tlsFaultOf(error) ?? messageOf(error);
  return new Error(`the proxy ${proxy.host} failed: ${cause}. Check it, or name the host in NO_PROXY`);
}

async function httpTunnel(proxy: URL, target: URL, timeouts: Timeouts): Promise<Socket> {
  const path = `${target.hostname}:${portOf(target)}`;
  const connector = connectorTo(proxy, timeouts);
  const client = new Client(proxy.origin, {
    connect: asConnector(() => dial(connector, proxy)),
    headersTimeout: timeouts.connectTimeoutMs + timeouts.stallTimeoutMs,
  });
  try {
    const headers = { host: path, ...loginFor(proxy) };
    const { statusCode, socket } = await client.connect({ path, headers });
    if (statusCode === 200) return socket as Socket;
    socket.on('error', () => {}).destroy();
    throw new Error(statusCode === LOGIN_REQUIRED ? 'it wants a login (407)' : `it answered ${statusCode}`);
  } finally {
    void client.destroy();
  }
}

function socksTunnel(proxy: URL, target: URL, timeouts: Timeouts): Promise<Socket> {
  const agent = new Socks5ProxyAgent(proxy.href.replace(/^socks5h/, 'socks5'), {
    connect: connectorTo(proxy, timeouts),
  });
  return (agent as unknown as SocksDialler).createSocks5Connection(bareHost(target.hostname), portOf(target));
}

/** Plain HTTP is handed to a proxy request by request, since most proxies tunnel only to port 443. */
class ForwardingPool extends Pool {
  constructor(
    private readonly proxy: URL,
    private readonly target: URL,
    options: Pool.Options,
  ) {
    super(proxy.origin, options);
  }

  /** Baton gives its headers as plain objects. */
  override dispatch(call: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    const { host, origin } = this.target;
    const headers = { host, ...(call.headers as Record<string, string>), ...loginFor(this.proxy) };
    return super.dispatch({ ...call, origin: this.proxy.origin, path: origin + call.path, headers }, handler);
  }
}

function poolFor(target: URL, timeouts: Timeouts, options: Pool.Options): Pool {
  const proxy = proxyFor(target);
  if (target.protocol === 'http:' && proxy?.protocol.startsWith('http')) {
    const toProxy = connectorTo(proxy, timeouts);
    const open = () => dial(toProxy, proxy).catch((error) => Promise.reject(blamingProxy(proxy, error)));
    return new ForwardingPool(proxy, target, { ...options, connect: asConnector(open) });
  }
  const connector = connectorTo(target, timeouts);
  async function through(proxy: URL): Promise<Socket> {
    const tunnel = proxy.protocol.startsWith('socks') ? socksTunnel : httpTunnel;
    const socket = await tunnel(proxy, target, timeouts).catch((error) =>
      Promise.reject(blamingProxy(proxy, error)),
    );
    return target.protocol === 'https:' ? dial(connector, target, socket) : socket;
  }
  const directly = (): Promise<Socket> =>
    dial(connector, target).catch((error) => {
      const lastResort = !tlsFaultOf(error) && lastResortFor(target);
      return lastResort ? through(lastResort) : Promise.reject(error);
    });
  return new Pool(target.origin, {
    ...options,
    connect: asConnector(proxy ? () => through(proxy) : directly),
  });
}

/** Whether a connection can be made without a proxy. For HTTPS that includes a valid certificate. */
export async function answersDirectly(url: URL, timeouts: Timeouts): Promise<boolean> {
  const socket = await dial(connectorTo(url, timeouts), url).catch(() => null);
  socket?.destroy();
  return socket !== null;
}

/** HTTP connections that use the proxies and authorities that curl would. */
export function httpDispatcher(timeouts: Timeouts, headersTimeout: number): Dispatcher {
  const options = { headersTimeout, bodyTimeout: timeouts.stallTimeoutMs };
  return new Agent({ factory: (origin) => poolFor(new URL(origin), timeouts, options) });
}
