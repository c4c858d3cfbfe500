import { ApiError } from '../../shared/client/errors.js';
import { textOf } from '../../shared/client/exchange.js';
import type { JoinLink } from '../../shared/client/join-link.js';
import { JOIN_FORMAT, Joined } from '../../shared/contracts/access.js';
import { BadFormat, decodeStoredJson, NewerFormat } from '../../shared/contracts/stored-format.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';

const ANSWER_LIMIT = 2 ** 16;

/** Every user of a machine can read a process's arguments, for as long as it runs. */
export function hideFromProcessList(token: string): void {
  const args = process.argv.slice(2);
  const shown = args.map((arg) => (arg === token ? '*' : arg === `--token=${token}` ? '--token=*' : arg));
  if (shown.some((arg, index) => arg !== args[index])) process.title = ['baton', ...shown].join(' ');
}

function explain(error: unknown, { url, headers }: JoinLink): unknown {
  if (error instanceof NewerFormat) return new UserError(error.message);
  if (error instanceof BadFormat)
    return new UserError(`${url} gave no valid answer. Is that Baton's address?`);
  if (!(error instanceof ApiError)) return error;
  if (error.status !== 401 && error.code !== 'forbidden')
    return new UserError(`Cannot join ${url}: ${error.message}`);
  const what = headers.authorization ? `refused the token. ${error.message}` : 'needs a token: give --token.';
  return new UserError(`${url} ${what}\nAn admin makes one with: baton tokens create NAME --role worker`);
}

/** Waits for as long as the API is away. Throws a UserError if it will not have this worker. */
export async function join(link: JoinLink, log: Logger): Promise<Joined> {
  let lastCause: string | undefined;
  try {
    const answer = await outlastOutage(
      async () => textOf(await link.open('/join'), ANSWER_LIMIT),
      new AbortController().signal,
      ({ message: cause }) => {
        if (cause !== lastCause) log.warn({ cause }, 'waiting for the API');
        lastCause = cause;
      },
    );
    return decodeStoredJson(Joined, JOIN_FORMAT, `The answer of ${link.url}`, Buffer.from(answer));
  } catch (error) {
    throw explain(error, link);
  }
}
