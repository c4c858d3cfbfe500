import {
  type AttemptOutcome,
  RESULT_IN_REDIS_BYTES,
  type UploadedCheckpoint,
} from '../../shared/contracts/attempt-report.js';
import { KILLED_FOR_TEST } from '../../shared/contracts/states.js';
import { RESULT_FORMAT, type StoredResult } from '../../shared/contracts/stored-result.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { pause } from '../../shared/runtime/waiting.js';
import { layout } from '../../shared/storage/layout.js';
import { putJson } from '../../shared/storage/objects.js';
import type { ScriptEnding } from '../checkpoint/final-checkpoint.js';
import type { Restored } from '../checkpoint/restore/newest-intact.js';
import { CannotStartYet, GpuFault, JobFailure, WorkerFault } from '../failures.js';
import { MembersUnreachable } from '../nodes/crew.js';
import { describeExit } from '../process/exit-report.js';
import type { ScriptExit } from '../process/script-process.js';
import { type AttemptContext, warn } from './context/attempt-context.js';
import { waitingForStore } from './context/store-patience.js';
import { readResultValue } from './read-result.js';
import { fallbackFrom, interpreterHint, retryHint } from './script-failure.js';
import type { ScriptWatchers } from './script-watchers.js';
import type { Workspace } from './workspace/node-runtime.js';

/** What an attempt tells the control plane last. The two are recorded together. */
export interface FinalReport {
  outcome: AttemptOutcome;
  checkpoint: UploadedCheckpoint | null;
}

interface Run {
  exit: ScriptExit;
  watchers: ScriptWatchers;
  workspace: Workspace;
  restored: Restored | null;
}

// How much later than its script a worker may get the signal of a machine that shuts down.
const SHUTDOWN_LAG_MS = 500;

/** Stores what the script left, and says what its exit means. */
export async function reportOfExit(context: AttemptContext, run: Run): Promise<FinalReport> {
  const { exit, workspace } = run;
  const { checkpointer, hangs, wasKilledForTest } = run.watchers;
  const { log, interruptions, uploads } = context;
  const leftMs = (): number => interruptions.handOff.msLeftForUploads;
  // The job goes on from the checkpoint before, or has ended anyway.
  const storeIfPossible = (how: ScriptEnding): Promise<UploadedCheckpoint | null> =>
    checkpointer.finish(how, { leftMs: leftMs() }).catch((error) => {
      uploads.throwIfAborted();
      log.say(messageOf(error));
      return null;
    });
  if (interruptions.endedByPeer.aborted && (exit.signalledByBaton || exit.code === 0))
    return {
      outcome: { kind: 'stopped' },
      checkpoint: await storeIfPossible(
        exit.signalledByBaton || interruptions.isStopped ? 'crashed' : 'terminated',
      ),
    };
  const stall = exit.code === 0 ? undefined : hangs.stall;
  const wasCutShort =
    interruptions.isStopped ||
    exit.signalledByBaton ||
    stall !== undefined ||
    (await wasShutDown(context, exit));
  if (exit.code === 0 && !wasCutShort) await workspace.onlyCopy.mark();
  uploads.throwIfAborted();
  if (exit.code === 0 && !wasCutShort) return completed(context, run, leftMs());

  const mayBeGpuFault = !interruptions.isStopped && (!wasCutShort || workspace.gpus.broken.aborted);
  const gpuFault = mayBeGpuFault && (await workspace.gpus.check(uploads));
  if (gpuFault) {
    await checkpointer.commitCopiedSaves();
    const checkpoint = await storeIfPossible('killed');
    return { outcome: await outcomeOfGpuFault(context, new GpuFault(gpuFault, true)), checkpoint };
  }
  if (!wasCutShort) return failed(context, run);

  if (interruptions.isStopped)
    return { outcome: { kind: 'stopped' }, checkpoint: await storeIfPossible('crashed') };
  if (exit.signalledByBaton && wasKilledForTest)
    return {
      outcome: { kind: 'released', reason: KILLED_FOR_TEST },
      checkpoint: await storeIfPossible('killed'),
    };
  if (stall)
    return {
      outcome: { kind: 'released', reason: stall, error_code: 'timed_out' },
      checkpoint: await storeIfPossible('killed'),
    };
  const checkpoint = await storeIfPossible(endingOfHandOff(run));
  return { outcome: interruptions.outcomeOfHandOff, checkpoint };
}

/** Decides whose fault an error is: the job's, the worker's, or nobody's because the attempt was told to end. */
export async function outcomeOfError(
  context: AttemptContext,
  error: unknown,
  setUp: AbortSignal,
): Promise<AttemptOutcome> {
  const { host, log, facts, interruptions } = context;
  if (error instanceof MembersUnreachable) {
    log.say(`The script is not started: ${error.message}`);
    return { kind: 'released', reason: error.message, unreachable: error.pairs };
  }
  if (interruptions.isStopped || interruptions.endedByPeer.aborted) return { kind: 'stopped' };
  const cause: unknown = setUp.reason ?? error;
  if (cause instanceof CannotStartYet)
    return {
      kind: 'released',
      reason: cause.message,
      error_code: cause.code,
      fall_back_to: cause.fallBackTo,
    };
  if (setUp.aborted || interruptions.outOfTime.aborted) return interruptions.outcomeOfHandOff;
  if (error instanceof GpuFault) return outcomeOfGpuFault(context, error);

  const message = log.masked(messageOf(error));
  log.endOutput();
  log.say(message.split('\n')[0] ?? '');
  if (error instanceof JobFailure)
    return { kind: 'failed', error_code: error.code, error: message, exit_code: error.exitCode };
  // Anything else is the worker's fault only if its own check agrees, or a bad job would go round for ever.
  const fault = error instanceof WorkerFault ? message : await host.runtime.check();
  if (fault) {
    await host.setAside(fault);
    return { kind: 'released', reason: fault };
  }
  const error_code = facts.script_started ? 'checkpoint_failed' : 'setup_failed';
  return { kind: 'failed', error_code, error: `The attempt failed on ${host.workerId}: ${message}` };
}

async function outcomeOfGpuFault({ host, log }: AttemptContext, fault: GpuFault): Promise<AttemptOutcome> {
  log.endOutput();
  log.say(`This attempt ends, and the job moves: ${fault.message}`);
  // Dispatch must hear of the fault first, or it could give the job the same GPU again.
  await host.beatAndWait();
  return {
    kind: 'released',
    reason: fault.message,
    error_code: fault.whileInUse ? 'worker_lost' : undefined,
  };
}

/** A machine that shuts down may signal the script along with its worker. That is not the script's doing. */
async function wasShutDown({ interruptions }: AttemptContext, exit: ScriptExit): Promise<boolean> {
  const signalled = exit.signal === 'SIGTERM' || exit.signal === 'SIGKILL' || exit.signalledFromOutside;
  if (!signalled || exit.outOfMemory) return false;
  const { handOff } = interruptions;
  await Promise.race([new Promise<void>((resolve) => handOff.onAsked(resolve)), pause(SHUTDOWN_LAG_MS)]);
  return handOff.isAsked;
}

/**
 * Baton lists the output just before it sends SIGTERM, so it can tell whether that cut a save short. After anyone
 * else's signal it cannot.
 */
function endingOfHandOff({ exit, watchers }: Run): ScriptEnding {
  const { code, signal, signalledByBaton, signalledFromOutside, leftProcesses } = exit;
  if (watchers.saves.autoResume?.isParked) return 'parked';
  if (watchers.wasKilledAfterSave) return 'held';
  if (signalledFromOutside || !signalledByBaton) return code === 0 ? 'interrupted' : 'killed';
  if (signal !== null && signal !== 'SIGTERM') return 'killed';
  return code === 0 && !leftProcesses ? 'terminated' : 'interrupted';
}

async function completed(
  context: AttemptContext,
  { watchers, workspace }: Run,
  leftMs: number,
): Promise<FinalReport> {
  const { host, calls, log, uploads } = context;
  const { jobDir, outputDir } = workspace;
  const persist = waitingForStore(context);
  const checkpoint = await watchers.checkpointer.finish('completed', { leftMs, persist });
  if (!watchers.isInCharge) return { outcome: { kind: 'completed' }, checkpoint };
  const value = await readResultValue({
    jobDir,
    outputDir,
    maxDepth: host.settings.maxJsonDepth,
    masked: log.masked,
    warn: (text) => warn(context, text),
  });
  const result = value === null ? undefined : JSON.stringify(value);
  if (Buffer.byteLength(result ?? '') <= RESULT_IN_REDIS_BYTES)
    return { outcome: { kind: 'completed', result }, checkpoint };
  const result_key = layout.result(calls.task.job_id, calls.task.fence);
  const stored: StoredResult = { format: RESULT_FORMAT, result: value };
  await persist(() => putJson(context.store, result_key, stored, uploads), uploads);
  return { outcome: { kind: 'completed', result_key }, checkpoint };
}

async function failed(
  context: AttemptContext,
  { exit, watchers, workspace, restored }: Run,
): Promise<FinalReport> {
  const { claimed, log } = context;
  const { checkpointer } = watchers;
  log.say(describeExit('The script', exit, ''));
  await checkpointer.commitCopiedSaves();
  const unsent = workspace.unsentHint(log.endOfStderr());
  // A user who follows the job sees its log, but only the first line of its error.
  if (unsent) log.say(unsent.trim());
  const otherCause = unsent || interpreterHint(context);
  const suspect =
    restored?.restoredAnything && !checkpointer.savedAnything && !otherCause
      ? restored.checkpointId
      : undefined;
  const fall_back_to = suspect && !exit.outOfMemory && fallbackFrom(claimed.job, suspect);
  if (fall_back_to) {
    const reason = `its script failed on checkpoint ${suspect}, whose save was in doubt, so the job goes back to ${fall_back_to}`;
    log.say(`This attempt ends: ${reason}`);
    return { outcome: { kind: 'released', reason, fall_back_to }, checkpoint: null };
  }
  // Failing to store what it left does not undo its failure.
  const checkpoint = await checkpointer.finish('crashed').catch(async (error) => {
    log.say(messageOf(error));
    await workspace.onlyCopy.mark();
    return null;
  });
  const hint = otherCause ?? (suspect ? retryHint(claimed.job, suspect) : '');
  const error = describeExit('the script', exit, log.endOfStderr(), log.buriedException()) + hint;
  const error_code = exit.outOfMemory ? 'out_of_memory' : 'script_failed';
  return { outcome: { kind: 'failed', error_code, error, exit_code: exit.code }, checkpoint };
}
