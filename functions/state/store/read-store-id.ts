import { scriptBeside } from '../script.js';

export const readStoreId = scriptBeside<object, { store_id?: string }>(import.meta.url);
