import type { Settings } from '../../shared/config/settings.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { formatDuration } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import type { CloudName } from './clouds/cloud-names.js';
import { type DrainCause, type HandOffNeeds, leadMs } from './drain-plan.js';
import type { LeavingRules } from './leaving-rules.js';

const LOOK_EVERY_MS = 200;
/** Looking for unsaved output goes through all of a job's files. */
const LOOK_FOR_UNSAVED_EVERY_MS = 5000;
/** Most warnings come at most 15 minutes ahead, and are acted on at once. Azure's may come days ahead. */
const IMMINENT_MS = 16 * 60_000;

/** The worker, as far as its leaving is concerned. Times are on `performance.now()`. */
export interface Leaver {
  /** Undefined while it has a job. */
  readonly idleSince: number | undefined;
  /** When a heartbeat's reply last said that its pool keeps it, or else when it started. */
  readonly keptAt: number;
  handOffNeeds(): HandOffNeeds;
  hasUnsavedOutput(): Promise<boolean>;
  drain(cause?: DrainCause): void;
  cordon(): void;
}

interface Watch {
  worker: Leaver;
  settings: Pick<Settings, 'drainMs' | 'heartbeatMs' | 'metadataUrl'>;
  log: Logger;
  /** Aborts when the worker has left. */
  signal: AbortSignal;
}

async function beforeDeadline(deadline: number, { worker, settings, log, signal }: Watch): Promise<void> {
  const lifeMs = deadline - Date.now();
  // The wall clock is read anew each time, since timers stand still while a machine is suspended.
  while (!signal.aborted && deadline - Date.now() > leadMs(lifeMs, settings.drainMs, worker.handOffNeeds()))
    await pause(LOOK_EVERY_MS, signal);
  if (signal.aborted) return;
  const withinMs = Math.max(0, deadline - Date.now());
  log.info(`this worker leaves, ${formatDuration(withinMs)} before its deadline`);
  worker.drain({ reason: "its worker's deadline is near", withinMs });
}

async function whenIdle(idleMs: number, { worker, log, signal }: Watch): Promise<void> {
  const isIdle = (): boolean =>
    worker.idleSince !== undefined && performance.now() - worker.idleSince >= idleMs;
  while (!signal.aborted && !isIdle()) await pause(LOOK_EVERY_MS, signal);
  if (signal.aborted) return;
  log.info(`this worker leaves, after ${formatDuration(idleMs)} without a job`);
  worker.drain();
}

async function whenUnkept(unkeptMs: number, { worker, log, signal }: Watch): Promise<void> {
  const everyMs = Math.min(LOOK_FOR_UNSAVED_EVERY_MS, unkeptMs / 4);
  for (let neededAt = 0; performance.now() - Math.max(neededAt, worker.keptAt) < unkeptMs; ) {
    await pause(everyMs, signal);
    if (signal.aborted) return;
    if (performance.now() - worker.keptAt >= everyMs && (await worker.hasUnsavedOutput()))
      neededAt = performance.now();
  }
  log.info(
    `this worker leaves, after ${formatDuration(unkeptMs)} with nothing to lose and no word from its pool`,
  );
  worker.drain({ reason: 'its worker had no word from its pool' });
}

async function onWarning(cloud: CloudName, { worker, settings, log, signal }: Watch): Promise<void> {
  const { outlooksOf } = await import('./clouds/outlooks.js');
  let isCordoned = false;
  let heeded: { what: string; endsAt: number } | undefined;
  for await (const { warning, isAtRisk } of outlooksOf(cloud, settings, log, signal)) {
    if (isAtRisk && !isCordoned) {
      isCordoned = true;
      log.warn('the cloud may soon take this machine away, so this worker takes no more jobs');
      worker.cordon();
    }
    if (!warning) continue;
    const { what, inMs } = warning;
    const endsAt = performance.now() + inMs;
    if (heeded && (what === heeded.what || endsAt >= heeded.endsAt)) continue;
    if (
      inMs > Math.max(IMMINENT_MS, leadMs(Number.POSITIVE_INFINITY, settings.drainMs, worker.handOffNeeds()))
    )
      continue;
    heeded = { what, endsAt };
    log.warn(`this worker leaves: ${what} ${inMs > 0 ? `in ${formatDuration(inMs)}` : 'at any moment'}`);
    // The machine has outlived the time that was given, so there is no telling how much is left.
    worker.drain({ reason: `its worker got a warning that ${what}`, withinMs: inMs > 0 ? inMs : undefined });
  }
}

/** Drains the worker when one of the rules says so. Resolves once the signal has aborted, or no rule is left that could still apply. */
export async function leaveInTime(
  { deadline, cloud, idleMs, unkeptMs }: LeavingRules,
  watch: Watch,
): Promise<void> {
  await Promise.all([
    deadline !== undefined && beforeDeadline(deadline, watch),
    idleMs !== undefined && whenIdle(idleMs, watch),
    unkeptMs !== undefined && whenUnkept(unkeptMs, watch),
    cloud !== undefined && onWarning(cloud, watch),
  ]);
}
