import type { Settings } from '../../shared/config/settings.js';
import { JOIN_FORMAT, Joined } from '../../shared/contracts/access.js';
import { BadFormat, decodeVersioned, NewerFormat } from '../../shared/contracts/stored-format.js';
import { PROTOCOL_FORMAT } from '../../shared/protocol/calls.js';
import type { ControlLink } from '../../shared/protocol/control-link.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { grantedObjects } from './granted-objects.js';
import { HttpAccess, Insecure, UnexpectedAnswer } from './http.js';
import { httpLink } from './http-link.js';
import { grantedStore, type StoreAccess } from './store-access.js';

const TRY_AGAIN = [408, 502, 503, 504];

/** What would be waited out later is a mistake in the command line now. */
function explain(error: unknown, { url, token }: HttpAccess): unknown {
  if (error instanceof NewerFormat || error instanceof Insecure) return new UserError(error.message);
  if (error instanceof BadFormat)
    return new UserError(`${url} gave no valid answer. Is that Baton's address?`);
  if (!(error instanceof UnexpectedAnswer) || TRY_AGAIN.includes(error.status)) return error;
  if (error.status !== 401 && error.code !== 'forbidden')
    return new UserError(`Cannot join ${url}: ${error.message}`);
  const what = token ? `refused the token. ${error.message}` : 'needs a token: give --token.';
  return new UserError(`${url} ${what}\nAn admin makes one with: baton tokens create NAME --role worker`);
}

/** Waits for as long as the API is away. Throws a UserError if it will not have this worker. */
function join(http: HttpAccess, log: Logger): Promise<Joined> {
  let lastCause: string | undefined;
  return outlastOutage(
    () =>
      http
        .json('/join', { method: 'GET' })
        .then((answer) => decodeVersioned(Joined, JOIN_FORMAT, `The answer of ${http.url}`, answer))
        .catch((error) => Promise.reject(explain(error, http))),
    new AbortController().signal,
    ({ message: cause }) => {
      if (cause !== lastCause) log.warn({ cause }, 'waiting for the API');
      lastCause = cause;
    },
  );
}

export async function joinApi(
  url: string,
  settings: Settings,
  log: Logger,
): Promise<{ link: ControlLink; storeAccess: StoreAccess; tokenId: string | null }> {
  const http = new HttpAccess(url, settings.token, settings);
  const { token_id, protocol = 0 } = await join(http, log);
  if (protocol < PROTOCOL_FORMAT)
    throw new UserError(`${http.url} runs an older Baton than this worker. Upgrade the control plane first.`);
  const link = httpLink(http, log);
  return {
    link,
    storeAccess: grantedStore(grantedObjects(link, http, settings, log), link),
    tokenId: token_id,
  };
}
