import { type Reply, scriptBeside } from '../script.js';

export const readRevocation = scriptBeside<{ token_id: string }, Reply<'revoked' | 'not_revoked' | 'unsure'>>(
  import.meta.url,
);
