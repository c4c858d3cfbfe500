import type { IncomingMessage } from 'node:http';
import { isIPv4 } from 'node:net';
import { ApiError } from '../api-error.js';

export function isLoopback(host: string): boolean {
  const name = host.toLowerCase().replace(/^\[|\]$/g, '');
  return name === 'localhost' || name === '::1' || (isIPv4(name) && name.startsWith('127.'));
}

function parsed(url: string): URL | undefined {
  return URL.canParse(url) ? new URL(url) : undefined;
}

function forged(message: string): ApiError {
  return new ApiError(403, 'forbidden_origin', message);
}

/** Any web page can make a browser send requests to loopback, or rebind its own name to it. */
export function refuseForged({ method, headers }: IncomingMessage, authenticated: boolean): void {
  const own = parsed(`http://${headers.host}`);
  if (!authenticated && !(own && isLoopback(own.hostname))) {
    throw forged(
      'Without BATON_ADMIN_TOKEN, Baton answers only as localhost or 127.0.0.1. Check the Host header.',
    );
  }
  const foreignOrigin = headers.origin !== undefined && parsed(headers.origin)?.host !== own?.host;
  const foreignPage = headers['sec-fetch-site'] === 'cross-site' || headers['sec-fetch-site'] === 'same-site';
  const followsLink = method === 'GET' && headers['sec-fetch-dest'] === 'document';
  if (foreignOrigin || (foreignPage && !followsLink))
    throw forged('Requests from other web sites are refused. Check the Origin header.');
}
