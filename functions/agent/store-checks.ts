import { checkStoreIs } from '../../shared/storage/identity.js';
import { readStoreId } from '../state/store/read-store-id.js';
import type { Handler } from './authority/context.js';
import { readPass } from './authority/tickets.js';

export const storeId: Handler<'storeId'> = async ({ pass }, { caller, deps }) => {
  readPass(pass, caller);
  const { store_id } = await readStoreId(deps.redis, {});
  return { status: 'done', store_id };
};

export const checkStore: Handler<'checkStore'> = async ({ pass }, { caller, deps }) => {
  readPass(pass, caller);
  const { store_id } = await readStoreId(deps.redis, {}).catch(() => ({ store_id: undefined }));
  await checkStoreIs(deps.store, store_id, deps.settings.connectTimeoutMs);
  return { status: 'done' };
};
