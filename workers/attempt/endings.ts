import type { AttemptOutcome, UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import type { JobSnapshot } from '../../shared/contracts/job-state.js';
import { KILLED_FOR_TEST } from '../../shared/contracts/states.js';
import { storeResult } from '../../shared/records/job-result.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { KIB } from '../../shared/runtime/units.js';
import { outlastOutage, pause } from '../../shared/runtime/waiting.js';
import { layout } from '../../shared/storage/layout.js';
import type { Restored } from '../capture/resume.js';
import { describeExit } from '../process/exit-report.js';
import type { ScriptExit } from '../process/script-process.js';
import { resumeCandidates } from '../resume/candidates.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { type AttemptContext, warn } from './attempt-context.js';
import { CannotStartYet, JobFailure, WorkerFault } from './failures.js';
import { readResultValue } from './read-result.js';
import type { ScriptWatchers } from './script-watchers.js';

export interface Ending {
  outcome: AttemptOutcome;
  checkpoint: UploadedCheckpoint | null;
}

interface Run {
  exit: ScriptExit;
  watchers: ScriptWatchers;
  workspace: Workspace;
  restored: Restored | null;
}

const RESULT_IN_REDIS_BYTES = KIB;
// How much later than its script a worker may get the signal of a machine that shuts down.
const SHUTDOWN_LAG_MS = 500;

/** Stores what the script left, and says what its exit means. */
export async function endingOfExit(context: AttemptContext, run: Run): Promise<Ending> {
  const { exit } = run;
  const { checkpointer, saves, wasKilledForTest } = run.watchers;
  context.uploads.throwIfAborted();
  if (context.interruptions.isStopped)
    return { outcome: { kind: 'stopped' }, checkpoint: await checkpointer.finish('crashed') };
  if (exit.stoppedByBaton && wasKilledForTest)
    return {
      outcome: { kind: 'released', reason: KILLED_FOR_TEST },
      checkpoint: await checkpointer.finish('killed'),
    };
  if (exit.stoppedByBaton || (await wasShutDown(context, exit))) {
    const how = endedInOrder(exit) ? 'stopped' : 'killed';
    const checkpoint = await checkpointer.finish(saves.autoResume?.isParked ? 'parked' : how);
    return { outcome: drained(context), checkpoint };
  }
  if (exit.code !== 0) return failed(context, run);
  const checkpoint = await checkpointer.finish('completed');
  return { outcome: await completed(context, run.workspace), checkpoint };
}

/** Decides whose fault an error is: the job's, the worker's, or nobody's because the attempt was told to end. */
export async function outcomeOfError(
  context: AttemptContext,
  error: unknown,
  setUp: AbortSignal,
): Promise<AttemptOutcome> {
  const { host, log, facts, interruptions } = context;
  if (interruptions.isStopped) return { kind: 'stopped' };
  const cause: unknown = setUp.reason ?? error;
  if (cause instanceof CannotStartYet)
    return { kind: 'released', reason: cause.message, error_code: cause.code };
  if (setUp.aborted || interruptions.outOfTime.aborted) return drained(context);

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

/** A machine that shuts down may signal the script along with its worker. That is not the script's doing. */
async function wasShutDown({ interruptions }: AttemptContext, exit: ScriptExit): Promise<boolean> {
  const signalled = exit.signal === 'SIGTERM' || exit.signal === 'SIGKILL' || exit.signalledFromOutside;
  if (!signalled || exit.outOfMemory) return false;
  await Promise.race([interruptions.handOffBy, pause(SHUTDOWN_LAG_MS)]);
  return interruptions.isHandingOff;
}

/** Baton sends SIGTERM between saves and to the leader alone. Anyone else's may have cut a save short. */
function endedInOrder({ code, signal, stoppedByBaton, signalledFromOutside }: ScriptExit): boolean {
  if (signalledFromOutside || !stoppedByBaton) return code === 0;
  return signal === null || signal === 'SIGTERM';
}

function drained({ interruptions }: AttemptContext): AttemptOutcome {
  const late = interruptions.outOfTime.aborted ? ', and ran out of time to upload' : '';
  return { kind: 'drained', reason: `its worker handed it off${late}` };
}

async function completed(context: AttemptContext, { jobDir, outputDir }: Workspace): Promise<AttemptOutcome> {
  const { host, writer, log, uploads } = context;
  const value = await readResultValue({
    jobDir,
    outputDir,
    maxDepth: host.settings.maxJsonDepth,
    masked: log.masked,
    warn: (text) => warn(context, text),
  });
  const result = value === null ? undefined : JSON.stringify(value);
  if (Buffer.byteLength(result ?? '') <= RESULT_IN_REDIS_BYTES) return { kind: 'completed', result };
  const result_key = layout.result(writer.attempt.job_id, writer.attempt.fence);
  await outlastOutage(() => storeResult(host.store, result_key, value, uploads), uploads);
  return { kind: 'completed', result_key };
}

async function failed(
  { claimed, log }: AttemptContext,
  { exit, watchers: { checkpointer }, restored }: Run,
): Promise<Ending> {
  // Running out of time for what it left does not undo its failure.
  const checkpoint = await checkpointer.finish('crashed').catch(() => null);
  const suspect = restored?.restoredAnything && !checkpointer.savedAnything;
  const hint = suspect ? retryHint(claimed.job, restored.checkpointId) : '';
  const error = describeExit('the script', exit, log.endOfStderr()) + hint;
  log.say(describeExit('The script', exit, ''));
  const error_code = exit.outOfMemory ? 'out_of_memory' : 'script_failed';
  return { outcome: { kind: 'failed', error_code, error, exit_code: exit.code }, checkpoint };
}

function retryHint(job: JobSnapshot, resumedFrom: string): string {
  const candidates = resumeCandidates(job);
  // That of `resume_from` is not among them.
  const before = candidates.includes(resumedFrom)
    ? candidates[candidates.indexOf(resumedFrom) + 1]
    : undefined;
  const remedy = before
    ? `retry from the checkpoint before: baton retry ${job.job_id} --checkpoint ${before}`
    : 'submit the job again: there is no checkpoint before it to retry from.';
  return `\nIt had resumed from checkpoint ${resumedFrom} and saved nothing since. If that checkpoint is the cause, ${remedy}`;
}
