import { z } from 'zod';
import { ROLES } from './states.js';

export const TokenName = z
  .string('must be text')
  .regex(
    /^[A-Za-z0-9][\w.@+-]{0,63}$/,
    'must be up to 64 letters, digits and . _ - @ +, starting with a letter or digit',
  );

/** A token's fixed start lets secret scanners recognise it, and its id finds its record. */
export function tokenIdOf(text: string): string | undefined {
  return /^baton_([lm]?[0-9a-f]{12})_[0-9a-f]{48}$/.exec(text)?.[1];
}

export const TokenRequest = z.strictObject({
  name: TokenName,
  role: z.enum(ROLES, `must be one of ${ROLES.join(', ')}`).default('user'),
});
export type TokenRequest = z.infer<typeof TokenRequest>;

export const Token = z.object({
  token_id: z.string(),
  name: z.string(),
  role: z.enum(ROLES),
  created_at: z.iso.datetime(),
});
export type Token = z.infer<typeof Token>;

export const Session = z.object({
  /** False while BATON_ADMIN_TOKEN is unset: everyone is then an admin. */
  authentication: z.boolean(),
  role: z.enum(ROLES),
  name: z.string().nullable(),
});
export type Session = z.infer<typeof Session>;

export const JOIN_FORMAT = 1;
export const Joined = z.object({
  format: z.literal(JOIN_FORMAT),
  token_id: z.string().nullable(),
  /** The newest format of the worker's protocol that it speaks. The first release has none. */
  protocol: z.int().optional(),
  /** BATON_LEGACY_JOIN. */
  legacy_join: z.boolean().optional(),
});
export type Joined = z.infer<typeof Joined>;

/** The `Upgrade` header that turns a connection to the API into one to Redis. */
export const TUNNEL_PROTOCOL = 'baton-redis';
/** The error code that tells a joined worker to stop asking. */
export const TOKEN_REVOKED = 'token_revoked';
