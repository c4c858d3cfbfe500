import { StoreRefused } from './store.js';

/** Refuses a key that could name something outside the store, or a back end's own hidden files. */
export function checkKey(key: string): string {
  if (key.split('/').some((part) => part === '' || part.startsWith('.') || /[\0\\]/.test(part))) {
    throw new StoreRefused(`${JSON.stringify(key)} is not a valid key`);
  }
  return key;
}

/** A prefix is empty, or a key followed by `/`. */
export function checkPrefix(prefix: string): string {
  if (prefix === '') return prefix;
  if (!prefix.endsWith('/')) throw new StoreRefused(`the prefix ${JSON.stringify(prefix)} must end in "/"`);
  return `${checkKey(prefix.slice(0, -1))}/`;
}
