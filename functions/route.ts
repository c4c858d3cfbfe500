import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { z } from 'zod';
import type { Role } from '../shared/contracts/states.js';
import type { Deps } from './deps.js';

export interface Caller {
  role: Role;
  /** The name of the caller's token. Null for BATON_ADMIN_TOKEN, and while authentication is off. */
  name: string | null;
  tokenId: string | null;
}

export interface HttpInput<Query = unknown> {
  params: Record<string, string>;
  query: Query;
  headers: IncomingHttpHeaders;
  body: Readable;
  caller: Caller;
  /** Only the status and the headers will be sent. */
  isHead?: boolean;
  /** Aborts when the client goes away. */
  signal: AbortSignal;
}

export interface HttpResult {
  status: number;
  headers?: Record<string, string>;
  json?: unknown;
  /** A failure before the first chunk is an error response; a later one breaks the connection. */
  stream?: AsyncIterable<string | Buffer> | Iterable<string | Buffer>;
}

/** A handler, with all that the router and the OpenAPI document need to know about it. */
export interface Route<Query = unknown> {
  method: 'get' | 'head' | 'post' | 'put' | 'delete';
  /** With parameters in braces, as in `/jobs/{id}`. */
  path: string;
  summary: string;
  /** Its query may hold bytes that are not UTF-8, as file names do. So may a last `{path}`, which takes slashes too. */
  takesFileNames?: boolean;
  /** Who may call it, besides admins. */
  roles: readonly Role[] | 'anyone';
  /** For the OpenAPI document only: path parameters that have a form, and the headers that the handler reads. */
  parameters?: Record<string, z.ZodType>;
  query?: z.ZodType<Query>;
  body?: z.ZodType | 'binary';
  /** By status: a schema, media types, or null for no body. Errors are described once for all routes. */
  responses: Record<number, z.ZodType | string[] | null>;
  handle(input: HttpInput<Query>, deps: Deps): Promise<HttpResult>;
}

export function route<Query>(definition: Route<Query>): Route<Query> {
  return definition;
}
