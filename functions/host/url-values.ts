import { parse } from 'node:querystring';
import type { Request } from 'express';
import { nameFromBytes } from '../../shared/runtime/file-names.js';
import type { Route } from '../route.js';

const REST = '/{path}';

/** What Express matches for a route's path. It is kept from decoding a `{path}`, which it would take for UTF-8. */
export function patternOf(path: string): string | RegExp {
  if (!path.endsWith(REST)) return path.replace(/\{(\w+)\}/g, ':$1');
  return new RegExp(`^${path.slice(0, -REST.length).replace(/\{(\w+)\}/g, '(?<$1>[^/]+)')}/.+$`);
}

/** Node gives a URL with one character for each byte. */
function decodedName(text: string): string {
  const bytes = text.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
  return nameFromBytes(Buffer.from(bytes, 'latin1'));
}

/** The parameters in a request's path and query. */
export function valuesOf(
  { path, takesFileNames }: Route,
  request: Request,
): { params: Record<string, string>; search: Record<string, unknown> } {
  const params = { ...request.params } as Record<string, string>;
  if (!takesFileNames) return { params, search: request.query };
  if (path.endsWith(REST)) {
    const rest = request.path.split('/').slice(path.split('/').length - 1);
    if (rest.some((part) => /%(?![0-9a-f]{2})/i.test(part))) throw new URIError();
    params.path = decodedName(rest.join('/'));
  }
  const [, query = ''] = /\?(.*)/s.exec(request.url) ?? [];
  return { params, search: parse(query, '&', '=', { decodeURIComponent: decodedName }) };
}
