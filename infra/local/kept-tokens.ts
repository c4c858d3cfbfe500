import { randomBytes } from 'node:crypto';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isTokenOf, listLiveTokens, storeNewToken } from '../../functions/state/records/tokens.js';
import { bearerToken } from '../../shared/config/value-kinds.js';
import { codeOf, messageOf, UserError } from '../../shared/runtime/errors.js';
import { decodeTypedText } from '../../shared/runtime/typed-text.js';
import { DirectoryStore } from '../../shared/storage/directory-store.js';

async function readKept(path: string): Promise<string | undefined> {
  try {
    const text = decodeTypedText(await readFile(path)).trim();
    return text ? bearerToken(text) : undefined;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new UserError(`${path} must hold one token: ${messageOf(error)}. Delete it to get a new one.`);
  }
}

async function keep(path: string, token: string): Promise<string> {
  const draft = `${path}.new`;
  await rm(draft, { force: true });
  await writeFile(draft, `${token}\n`, { mode: 0o600, flag: 'wx', flush: true });
  await rename(draft, path);
  return token;
}

export function adminTokenFile(dataDir: string): string {
  return join(dataDir, 'admin-token');
}

export async function keptAdminToken(dataDir: string): Promise<string> {
  const path = adminTokenFile(dataDir);
  return (await readKept(path)) ?? keep(path, `baton_admin_${randomBytes(24).toString('hex')}`);
}

/** A worker's token for the join command. It stays the same from start to start, until it is revoked. */
export async function keptJoinToken(dataDir: string, storeDir: string): Promise<string> {
  const path = join(dataDir, 'join-token');
  const store = await DirectoryStore.open(storeDir);
  const [kept, live] = await Promise.all([readKept(path), listLiveTokens(store)]);
  if (kept && live.some((record) => isTokenOf(record, kept))) return kept;
  let name = 'join';
  for (let number = 2; live.some((record) => record.name === name); number++) name = `join-${number}`;
  return keep(path, (await storeNewToken(store, { name, role: 'worker' })).token);
}
