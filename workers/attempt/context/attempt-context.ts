import type { AttemptFacts } from '../../../shared/contracts/attempt-report.js';
import type { Claimed } from '../../../shared/protocol/calls.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { AttemptHost } from '../host/attempt-host.js';
import type { FencedCalls } from '../host/fenced-calls.js';
import type { AttemptLog } from '../log/attempt-log.js';
import type { Interruptions } from './interruptions.js';

/** What every stage of a claimed attempt works with. */
export interface AttemptContext {
  host: AttemptHost;
  claimed: Claimed;
  calls: FencedCalls;
  store: ObjectAccess;
  log: AttemptLog;
  facts: AttemptFacts;
  interruptions: Interruptions;
  /** Aborts when there is no right, or no time, to upload. */
  uploads: AbortSignal;
}

const WARNINGS_KEPT = 10;

/** Shows a warning on the job and in its log, once. */
export function warn({ facts, log }: AttemptContext, text: string): void {
  const warning = log.masked(text).replaceAll('\n', ' ');
  if (facts.warnings.includes(warning) || facts.warnings.length >= WARNINGS_KEPT) return;
  facts.warnings.push(warning);
  log.say(`Warning: ${warning}`);
}

/** Takes a warning off the job, because it has turned out to be wrong. */
export function withdrawWarning({ facts, log }: AttemptContext, text: string): void {
  facts.warnings = facts.warnings.filter((warning) => warning !== log.masked(text));
}
