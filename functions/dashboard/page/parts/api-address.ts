import { shellWord } from '../../../../shared/runtime/shell-quoting.js';

/** The API's address as this browser reaches it, with any prefix of a proxy, as one word of a command. */
export function apiAddress(path = ''): string {
  return shellWord(new URL(`./${path}`, location.href).href.replace(/\/$/, ''));
}
