// The errors that reach a worker as themselves, whichever binding it uses.
import { BadFormat, NewerFormat } from '../contracts/stored-format.js';
import { Outage } from '../runtime/errors.js';
import { ObjectMissing, StoreAway, StoreFull, StoreRefused } from '../storage/store.js';

/** The control plane will never take this message. It has changed nothing. */
export class MessageRefused extends Error {
  override name = 'MessageRefused';
}

/** The message has a pass or a ticket that was not given to its sender for this purpose. */
export class SignatureRefused extends MessageRefused {
  override name = 'SignatureRefused';
}

/** Each class comes before the one that it extends. */
const FAILURES = [
  { code: 'bad_signature', status: 403, blank: () => new SignatureRefused() },
  { code: 'bad_message', status: 400, blank: () => new MessageRefused() },
  { code: 'store_away', status: 503, blank: () => new StoreAway() },
  { code: 'unavailable', status: 503, blank: () => new Outage() },
  { code: 'store_full', status: 507, blank: () => new StoreFull('', '') },
  { code: 'store_refused', status: 422, blank: () => new StoreRefused() },
  { code: 'object_missing', status: 404, blank: () => new ObjectMissing('') },
  { code: 'stored_data_damaged', status: 422, blank: () => new BadFormat() },
  { code: 'newer_format', status: 422, blank: () => new NewerFormat('', 0, 0) },
];

export function codeOfFailure(error: unknown): { code: string; status: number } | undefined {
  return FAILURES.find(({ blank }) => error instanceof blank().constructor);
}

export function failureWithCode(code: string, message: string): Error | undefined {
  const failure = FAILURES.find((each) => each.code === code)?.blank();
  return failure && Object.assign(failure, { message });
}
