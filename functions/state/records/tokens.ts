import { randomBytes, timingSafeEqual } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import { Token, type TokenRequest } from '../../../shared/contracts/access.js';
import { randomToken, sha256Hex } from '../../../shared/contracts/ids.js';
import { LaunchTerms, parseMachineTokenId } from '../../../shared/contracts/launch.js';
import { BadFormat, decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, type Store } from '../../../shared/storage/store.js';

const TOKEN_FORMAT = 1;
const TOKEN_KEY = /^tokens\/([0-9a-f]{12})\.(created|revoked)\.json$/;

const TokenRecord = Token.extend({
  format: z.literal(TOKEN_FORMAT),
  salt: z.string(),
  sha256: z.string(),
  /** Of a machine's two tokens, whose name is its worker's id. */
  pool: z.string().optional(),
  /** Of a launch token. */
  launch: z.object({ terms: LaunchTerms, expires_at: z.iso.datetime() }).optional(),
});
export type TokenRecord = z.infer<typeof TokenRecord>;

function keyOf(tokenId: string): string {
  const ofMachine = parseMachineTokenId(tokenId);
  return ofMachine ? layout.machine(ofMachine.serial, ofMachine.kind) : layout.token(tokenId, 'created');
}

export function tokenView({ token_id, name, role, created_at }: Token): Token {
  return { token_id, name, role, created_at };
}

/** Takes the same time wherever the two differ. */
export function isSameSecret(given: string, known: string): boolean {
  return timingSafeEqual(Buffer.from(sha256Hex(given)), Buffer.from(sha256Hex(known)));
}

export function isTokenOf(record: TokenRecord, text: string): boolean {
  return isSameSecret(sha256Hex(record.salt + text), record.sha256);
}

export function newToken(
  request: TokenRequest,
  token_id = randomToken(),
  { secret, salt } = { secret: randomBytes(24).toString('hex'), salt: randomBytes(16).toString('hex') },
): { token: string; record: TokenRecord } {
  const made = { token_id, ...request, created_at: new Date().toISOString() };
  const token = `baton_${token_id}_${secret}`;
  return { token, record: { format: TOKEN_FORMAT, ...made, salt, sha256: sha256Hex(salt + token) } };
}

export function storeToken(store: Store, record: TokenRecord): Promise<void> {
  return putJson(store, keyOf(record.token_id), record);
}

/** Stores a new token's hash. Its text exists only in the result. */
export async function storeNewToken(store: Store, request: TokenRequest): Promise<Token & { token: string }> {
  const { token, record } = newToken(request);
  await storeToken(store, record);
  return { ...tokenView(record), token };
}

export function storeRevocation(store: Store, tokenId: string): Promise<void> {
  const record = { format: TOKEN_FORMAT, revoked_at: new Date().toISOString() };
  return putJson(store, layout.token(tokenId, 'revoked'), record);
}

/** A machine's tokens end by the deletion of their records, and its launch token also by being exchanged. */
export async function hasRevocation(store: Store, tokenId: string): Promise<boolean> {
  const has = async (key: string): Promise<boolean> => (await store.size(key)) !== null;
  const ofMachine = parseMachineTokenId(tokenId);
  if (!ofMachine) return has(layout.token(tokenId, 'revoked'));
  if (!(await has(layout.machine(ofMachine.serial, 'launch')))) return true;
  return ofMachine.kind === 'launch' && has(layout.machine(ofMachine.serial, 'credential'));
}

/** Undefined if the record is missing or damaged: that token then opens nothing, and the others still work. */
export async function readToken(store: Store, tokenId: string): Promise<TokenRecord | undefined> {
  const key = keyOf(tokenId);
  try {
    return decodeStoredJson(TokenRecord, TOKEN_FORMAT, key, await readObject(store, key));
  } catch (error) {
    if (error instanceof ObjectMissing || error instanceof BadFormat) return undefined;
    throw error;
  }
}

export async function listTokenIds(store: Store): Promise<Record<'created' | 'revoked', Set<string>>> {
  const ids = { created: new Set<string>(), revoked: new Set<string>() };
  for (const { key } of await listSorted(store, layout.tokens)) {
    const [, id, event] = TOKEN_KEY.exec(key) ?? [];
    if (id) ids[event as keyof typeof ids].add(id);
  }
  return ids;
}

export async function listLiveTokenIds(store: Store): Promise<string[]> {
  const { created, revoked } = await listTokenIds(store);
  return [...created].filter((id) => !revoked.has(id));
}

/** Those that are not revoked, oldest first. */
export async function listLiveTokens(store: Store): Promise<TokenRecord[]> {
  const live = await listLiveTokenIds(store);
  const records = await pLimit(16).map(live, (id) => readToken(store, id));
  return records.filter((each) => each !== undefined).sort((a, b) => (a.created_at < b.created_at ? -1 : 1));
}
