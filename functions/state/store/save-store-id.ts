import { type Reply, scriptBeside } from '../script.js';

export const saveStoreId = scriptBeside<{ store_id: string }, Reply<'done'>>(import.meta.url);
