import { createHash } from 'node:crypto';
import { hideLogins } from '../../shared/runtime/url-login.js';
import type { Value } from '../../shared/runtime/values.js';

const LONGEST_TEXT = 200;
const KEPT_AT_EACH_END = 80;
const LONGEST_SEARCHED = 16_384;
const DIGEST_LENGTH = 8;

export function shortDigest(sha256: string): string {
  return sha256.slice(0, DIGEST_LENGTH);
}

export function digestOf(text: string): string {
  return shortDigest(createHash('sha256').update(text).digest('hex'));
}

/** Without the logins of URLs, and short. Long texts that differ still do, by a digest in place of their middle. */
export function shownText(text: string): string {
  if (text.length > LONGEST_SEARCHED) return `…${digestOf(text)}…`;
  const safe = hideLogins(text);
  const short =
    safe.length > LONGEST_TEXT
      ? [safe.slice(0, KEPT_AT_EACH_END), digestOf(safe), safe.slice(-KEPT_AT_EACH_END)].join('…')
      : safe;
  // The copy mends a character that was cut in two, and does not keep the whole text in memory as a slice would.
  return Buffer.from(short).toString();
}

export function shortValue(value: Value): Value {
  return typeof value === 'string' ? shownText(value) : value;
}
