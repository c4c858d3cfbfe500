import { randomBytes } from 'node:crypto';
import type { Settings } from '../../shared/config/settings.js';
import { JOIN_FORMAT, Joined } from '../../shared/contracts/access.js';
import { Exchanged, type LaunchTerms, machineTokenKind } from '../../shared/contracts/launch.js';
import { BadFormat, decodeVersioned, NewerFormat } from '../../shared/contracts/stored-format.js';
import { PROTOCOL_FORMAT } from '../../shared/protocol/calls.js';
import type { ControlLink } from '../../shared/protocol/control-link.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { formatDuration } from '../../shared/runtime/units.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { grantedObjects } from './granted-objects.js';
import { HttpAccess, Insecure, UnexpectedAnswer } from './http.js';
import { httpLink } from './http-link.js';
import { grantedStore, type StoreAccess } from './store-access.js';

const TRY_AGAIN = [408, 502, 503, 504];
// A launched machine costs money while it waits for a head that may be dead.
const LAUNCH_PATIENCE_MS = 600_000;

/** What would be waited out later is a mistake in the command line now. */
function explain(error: unknown, { url, token }: HttpAccess): unknown {
  if (error instanceof NewerFormat || error instanceof Insecure) return new UserError(error.message);
  if (error instanceof BadFormat)
    return new UserError(`${url} gave no valid answer. Is that Baton's address?`);
  if (!(error instanceof UnexpectedAnswer) || TRY_AGAIN.includes(error.status)) return error;
  if (error.status !== 401 && error.code !== 'forbidden')
    return new UserError(`Cannot join ${url}: ${error.message}`);
  if (machineTokenKind(token)) return new UserError(`Cannot join ${url}: ${error.message}`);
  const what = token ? `refused the token. ${error.message}` : 'needs a token: give --token.';
  return new UserError(`${url} ${what}\nAn admin makes one with: baton tokens create NAME --role worker`);
}

function patienceOf({ url, token }: HttpAccess): AbortSignal {
  const patience = new AbortController();
  const giveUp = (): void =>
    patience.abort(
      new UserError(
        `${url} did not answer for ${formatDuration(LAUNCH_PATIENCE_MS)}, so this launched worker leaves.`,
      ),
    );
  if (machineTokenKind(token)) setTimeout(giveUp, LAUNCH_PATIENCE_MS).unref();
  return patience.signal;
}

/** Waits while the API is away. Throws a UserError if it will not have this worker. */
function insist<Answer>(http: HttpAccess, log: Logger, ask: () => Promise<Answer>): Promise<Answer> {
  let lastCause: string | undefined;
  return outlastOutage(
    () => ask().catch((error) => Promise.reject(explain(error, http))),
    patienceOf(http),
    ({ message: cause }) => {
      if (cause !== lastCause) log.warn({ cause }, 'waiting for the API');
      lastCause = cause;
    },
  );
}

/** The credential is kept only in memory, where no job can read it. */
async function exchange(url: string, settings: Settings, log: Logger): Promise<Exchanged> {
  const http = new HttpAccess(url, settings.token, settings);
  const body = JSON.stringify({ token: settings.token, secret: randomBytes(24).toString('hex') });
  const ask = async (): Promise<Exchanged> =>
    Exchanged.parse(await http.json('/join/exchange', { method: 'POST', body }));
  return insist(http, log, ask).finally(() => http.close());
}

export async function joinApi(
  url: string,
  settings: Settings,
  log: Logger,
): Promise<{
  link: ControlLink;
  storeAccess: StoreAccess;
  tokenId: string | null;
  terms: LaunchTerms | undefined;
}> {
  const launched =
    machineTokenKind(settings.token) === 'launch' ? await exchange(url, settings, log) : undefined;
  const http = new HttpAccess(url, launched?.token ?? settings.token, settings);
  const { token_id, protocol = 0 } = await insist(http, log, async () =>
    decodeVersioned(
      Joined,
      JOIN_FORMAT,
      `The answer of ${http.url}`,
      await http.json('/join', { method: 'GET' }),
    ),
  );
  if (protocol < PROTOCOL_FORMAT)
    throw new UserError(`${http.url} runs an older Baton than this worker. Upgrade the control plane first.`);
  const link = httpLink(http, log);
  return {
    link,
    storeAccess: grantedStore(grantedObjects(link, http, settings, log), link),
    tokenId: token_id,
    terms: launched?.terms,
  };
}
