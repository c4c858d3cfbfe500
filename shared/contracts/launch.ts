// A machine that a pool launches has two tokens. `start` gets the launch token, which the worker exchanges for its credential.
import { z } from 'zod';
import { tokenIdOf } from './access.js';

const LETTERS = { launch: 'l', credential: 'm' } as const;
export type MachineTokenKind = keyof typeof LETTERS;

export function machineTokenId(kind: MachineTokenKind, serial: string): string {
  return LETTERS[kind] + serial;
}

/** Undefined for the id of any other token. */
export function parseMachineTokenId(tokenId: string): { kind: MachineTokenKind; serial: string } | undefined {
  const kind = (['launch', 'credential'] as const).find((each) => tokenId.startsWith(LETTERS[each]));
  return kind && { kind, serial: tokenId.slice(1) };
}

export function machineTokenKind(token: string | undefined): MachineTokenKind | undefined {
  return parseMachineTokenId(tokenIdOf(token ?? '') ?? '')?.kind;
}

/** What a launched worker takes from its pool. */
export const LaunchTerms = z.object({
  worker_id: z.string(),
  labels: z.record(z.string(), z.string()),
  slots: z.int(),
  /** It leaves by itself after so long with nothing to lose, and no word that its pool keeps it. */
  leave_after_seconds: z.number(),
});
export type LaunchTerms = z.infer<typeof LaunchTerms>;

/** The worker chooses its credential's secret, so that it can ask again if the answer is lost. */
export const Exchange = z.object({
  token: z.string('must be text'),
  secret: z.string('must be text').regex(/^[0-9a-f]{48}$/, 'must be 48 hexadecimal digits'),
});

export const Exchanged = z.object({ token: z.string(), terms: LaunchTerms });
export type Exchanged = z.infer<typeof Exchanged>;
