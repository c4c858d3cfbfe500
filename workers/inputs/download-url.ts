import { type Dispatcher, request } from 'undici';
import type { NetworkSettings } from '../../shared/config/settings.js';
import { codeOf, messageOf } from '../../shared/runtime/errors.js';
import { httpDispatcher } from '../../shared/runtime/http-dispatcher.js';
import { KIB, MIB } from '../../shared/runtime/units.js';
import { basicAuthorization } from '../../shared/runtime/url-login.js';
import { Download, type DownloadOptions } from './transfer/download.js';
import { TIMED_OUT, Unreachable, withRetries } from './transfer/retries.js';
import { filenameOf } from './url-filename.js';
import { refuseWebPage } from './web-page.js';

const MOST_REDIRECTS = 10;
const PASSING_TROUBLE = [408, 429, 500, 502, 503, 504];
const SNIFFED_BYTES = 4 * KIB;

export type UrlOptions = DownloadOptions & { settings: NetworkSettings };
/** The file's name, and what the server said to tell one version of it from the next. */
export type UrlNotes = { filename: string; etag: string; modified: string };
type Response = Dispatcher.ResponseData & { visited: URL[] };

function header(response: Dispatcher.ResponseData, name: string): string {
  return [response.headers[name] ?? []].flat()[0] ?? '';
}

function unreachable(error: unknown): Unreachable {
  const silent = /^UND_ERR_(CONNECT|HEADERS|BODY)_TIMEOUT$/.test(codeOf(error) ?? '');
  return new Unreachable(silent ? TIMED_OUT : messageOf(error));
}

/** Follows redirects. A URL's user and password go only to its own origin. */
async function get(
  first: URL,
  options: { headers: Record<string, string>; dispatcher: Dispatcher; signal: AbortSignal },
): Promise<Response> {
  const login = basicAuthorization(first);
  const visited: URL[] = [];
  for (let url = first; visited.push(url) <= MOST_REDIRECTS + 1; ) {
    if (!/^https?:$/.test(url.protocol)) throw new Error('only http and https URLs can be fetched');
    const headers: Record<string, string> = { 'user-agent': 'baton', ...options.headers };
    if (login && url.origin === first.origin) headers.authorization = login;
    const response = await request(url, { ...options, headers, highWaterMark: MIB }).catch((error) => {
      throw unreachable(error);
    });
    response.body.on('error', () => {});
    const { statusCode: status } = response;
    if (status < 300 || status === 304) return { ...response, visited };
    response.body.destroy();
    if (status >= 400 || !header(response, 'location')) {
      throw new (PASSING_TROUBLE.includes(status) ? Unreachable : Error)(
        `the server answered HTTP ${status}`,
      );
    }
    url = new URL(header(response, 'location'), url);
  }
  throw new Error('the server redirects without end');
}

/** Gives each try connections of its own. */
function withConnections<T>(
  options: UrlOptions,
  work: (dispatcher: Dispatcher) => Promise<T>,
  progress?: () => number,
): Promise<T> {
  const { settings } = options;
  const tryOnce = (tries: number): Promise<T> => {
    // Longer each time, for a server that takes a while to get a file ready.
    const dispatcher = httpDispatcher(settings, settings.connectTimeoutMs * tries);
    return work(dispatcher).finally(() => dispatcher.destroy());
  };
  return withRetries(options, tryOnce, progress);
}

function notesOf(response: Response): UrlNotes {
  return {
    filename: filenameOf(response.visited, header(response, 'content-disposition')),
    etag: header(response, 'etag'),
    modified: header(response, 'last-modified'),
  };
}

async function* bodyOf(response: Response): AsyncGenerator<Buffer> {
  try {
    yield* response.body;
  } catch (error) {
    throw unreachable(error);
  }
}

export function downloadUrl(url: URL, path: string, options: UrlOptions): Promise<UrlNotes> {
  const { budget, signal } = options;
  return Download.into(path, options, (download) => {
    let notes: UrlNotes | undefined;
    const fetchRest = async (dispatcher: Dispatcher): Promise<UrlNotes> => {
      const version = notes && (notes.etag.startsWith('"') ? notes.etag : notes.modified);
      const headers: Record<string, string> =
        version && download.bytes > 0 ? { range: `bytes=${download.bytes}-`, 'if-range': version } : {};
      const response = await get(url, { headers, dispatcher, signal });
      if (!notes || response.statusCode !== 206) {
        await download.restart();
        notes = notesOf(response);
      } else if (!header(response, 'content-range').startsWith(`bytes ${download.bytes}-`)) {
        notes = undefined;
        throw new Unreachable('the server sent the wrong part of the file');
      }
      const length = Number(header(response, 'content-length')) || 0;
      const total = length ? download.bytes + length : null;
      await budget.expect(length);
      for await (const chunk of bodyOf(response)) await download.append(chunk, total);
      refuseWebPage(url, {
        contentType: header(response, 'content-type'),
        disposition: header(response, 'content-disposition'),
        start: await download.start(SNIFFED_BYTES),
      });
      return notes;
    };
    return withConnections(options, fetchRest, () => download.bytes);
  });
}

/** Asks the server whether it still has the version that `notes` describe. */
export function isUnchanged(url: URL, { etag, modified }: UrlNotes, options: UrlOptions): Promise<boolean> {
  const headers: Record<string, string> = etag
    ? { 'if-none-match': etag }
    : { 'if-modified-since': modified };
  return withConnections(options, async (dispatcher) => {
    const response = await get(url, { headers, dispatcher, signal: options.signal });
    return response.statusCode === 304 || (Boolean(etag) && header(response, 'etag') === etag);
  });
}
