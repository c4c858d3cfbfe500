import { Readable } from 'node:stream';
import type { S3ClientResolvedConfig } from '@aws-sdk/client-s3';
import { buildQueryString, type HttpRequest, HttpResponse } from '@smithy/core/protocols';
import type { Dispatcher } from 'undici';
import type { NetworkSettings } from '../config/settings.js';
import { isLoopback, proxyFor } from '../runtime/proxies.js';
import { KIB } from '../runtime/units.js';
import { slicesOf } from './streams.js';

type Handler = S3ClientResolvedConfig['requestHandler'];

/** undici counts each write as a sign of life, so a large body on a slow link is not taken for a stall. */
const SLICE_BYTES = 64 * KIB;
/** By origin, for all of a process's clients: a firewall that drops packets makes each try slow. */
const directRoutes = new Map<string, Promise<boolean>>();
const loopbacks = new Map<string, boolean>();

function hasDirectRoute(url: URL, network: NetworkSettings): Promise<boolean> {
  // Half, so that a request still has time for the proxy before its caller gives up.
  const timeouts = { ...network, connectTimeoutMs: network.connectTimeoutMs / 2 };
  const route =
    directRoutes.get(url.origin) ??
    import('../runtime/http-dispatcher.js').then(({ answersDirectly }) => answersDirectly(url, timeouts));
  directRoutes.set(url.origin, route);
  return route;
}

export function originOf({ protocol, hostname, port }: HttpRequest): URL {
  return new URL(`${protocol}//${hostname}:${port ?? ''}`);
}

/** A store that answers directly gets no proxy: the first release used none, so no NO_PROXY had to name it. */
export async function goesDirectly(url: URL, network: NetworkSettings): Promise<boolean> {
  if (!loopbacks.has(url.origin)) loopbacks.set(url.origin, isLoopback(url));
  return loopbacks.get(url.origin) || !proxyFor(url) || hasDirectRoute(url, network);
}

/** How a proxy says that it cannot or will not reach a host. */
function mayBeProxyRefusal(status: number): boolean {
  return status === 403 || status === 407 || status >= 500;
}

async function* inSlices(body: Buffer | Readable): AsyncGenerator<Buffer> {
  for await (const bytes of body instanceof Readable ? body : [body]) yield* slicesOf(bytes, SLICE_BYTES);
}

async function send(dispatcher: Dispatcher, origin: string, request: HttpRequest, signal?: AbortSignal) {
  const { method, path, query = {}, body } = request;
  const search = buildQueryString(query);
  const isLarge = body instanceof Readable || (Buffer.isBuffer(body) && body.length > SLICE_BYTES);
  const answer = await dispatcher.request({
    ...{ origin, method, signal, headers: request.headers },
    // Not by way of a URL, which would change a key that has dots between its slashes.
    path: search ? `${path}?${search}` : path,
    body: isLarge ? (inSlices(body) as unknown as Readable) : body,
  });
  answer.body.on('error', () => {});
  const headers = Object.fromEntries(
    Object.entries(answer.headers).map(([name, value]) => [name, String(value)]),
  );
  return { response: new HttpResponse({ statusCode: answer.statusCode, headers, body: answer.body }) };
}

/** The SDK knows no proxies, so a request that has one takes the connections that inputs and joining use. */
export function withProxies(direct: Handler, network: NetworkSettings): Handler {
  let proxied: Promise<Dispatcher> | undefined;
  return Object.assign(Object.create(direct), {
    async handle(request: HttpRequest, options?: { abortSignal?: AbortSignal }) {
      const url = originOf(request);
      if (await goesDirectly(url, network)) return direct.handle(request, options);
      proxied ??= import('../runtime/http-dispatcher.js').then(({ httpDispatcher }) =>
        httpDispatcher(network, network.stallTimeoutMs),
      );
      // After a failure the direct route is tried again, since the store may only have been away.
      const answer = await send(await proxied, url.origin, request, options?.abortSignal).catch((error) => {
        directRoutes.delete(url.origin);
        throw error;
      });
      if (mayBeProxyRefusal(answer.response.statusCode)) directRoutes.delete(url.origin);
      return answer;
    },
    destroy() {
      direct.destroy?.();
      proxied?.then((dispatcher) => dispatcher.destroy()).catch(() => {});
    },
  });
}
