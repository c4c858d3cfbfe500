import type { JobSpec } from '../../../shared/contracts/submission.js';
import { formatDuration } from '../../../shared/runtime/units.js';
import { isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import { isNamedLikeLog, likelihoodOfSave, UNLIKELY } from '../../checkpoint/detect/save-names.js';
import type { Found } from '../../checkpoint/files/listing.js';
import { type Restored, restoreNewestIntact } from '../../checkpoint/restore/newest-intact.js';
import { type AttemptContext, warn } from '../context/attempt-context.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { adoptedSave } from './adopted-save.js';
import { resumeCandidates } from './candidates.js';
import { earlierRunsMs } from './earlier-runs.js';
import { inherit } from './inherit.js';
import { describeProjectFiles } from './project-files.js';

/** A script that is interrupted sooner has hardly had the time to save. */
const WORTH_A_WARNING_MS = 10_000;

function remarkOnOwnSaves(context: AttemptContext, spec: JobSpec, written: Found[]): void {
  const ranMs = Math.max(0, ...earlierRunsMs(context.claimed.job));
  // With auto_resume, the script was still starting up.
  if (spec.auto_resume || ranMs < WORTH_A_WARNING_MS || written.some(({ path }) => !isNamedLikeLog(path)))
    return;
  warn(
    context,
    `There is no save to resume from, although the script had run for ${formatDuration(ranMs)}. Use --auto-resume ` +
      'if it trains with the Hugging Face Trainer, Lightning or Keras; otherwise it must save into its output folder as it goes.',
  );
}

async function remarkOnInherited(
  context: AttemptContext,
  spec: JobSpec,
  { checkpointId, written }: Restored,
): Promise<void> {
  if (written.some(({ path }) => isAutoSave(path)) || (await adoptedSave(spec, written))) return;
  if (spec.auto_resume && spec.resume_args.length === 0) {
    const why = spec.resume_from?.auto_resume
      ? 'it keeps no saves of a job that has completed'
      : 'it found no saves of one training with the Trainer or Lightning';
    warn(
      context,
      `auto_resume has nothing to resume from in ${checkpointId}: ${why}. The job's other files were restored, so the script can load a model from them.`,
    );
  } else if (written.every(({ path }) => likelihoodOfSave(path) === UNLIKELY)) {
    warn(context, `There is nothing to resume from in ${checkpointId}: none of its files looks like a save.`);
  }
}

/** Fills the output folder from the job's own newest checkpoint, or else from that of `resume_from`. */
export async function restoreOutput(
  context: AttemptContext,
  spec: JobSpec,
  workspace: Workspace,
  signal: AbortSignal,
): Promise<Restored | null> {
  const { store, claimed, log, facts } = context;
  const candidates = resumeCandidates(claimed.job).map(({ id }) => id);
  const source = candidates.length === 0 ? spec.resume_from : null;
  const willRestore = candidates.length > 0 || source;
  const options = {
    store,
    outputDir: workspace.outputDir,
    visibleOutputDir: workspace.outputDirSeenByScript,
    exclude: spec.checkpoint_exclude,
    autoResume: spec.auto_resume,
    rank: context.calls.task.rank,
    reuse: workspace.reuse,
    projectFiles: willRestore ? await describeProjectFiles(workspace.outputDir, signal) : new Map(),
    log: log.say,
    signal,
  };
  const restored = await (source
    ? inherit(source, workspace, options)
    : restoreNewestIntact({ ...options, jobId: claimed.job.job_id, candidates }));
  if (restored) log.say(`Restored checkpoint ${restored.checkpointId}`);
  facts.resumed_from = restored?.checkpointId;
  facts.resumed_saved_at = claimed.job.checkpoints.find(({ id }) => id === restored?.checkpointId)?.saved_at;
  for (const warning of restored?.warnings ?? []) warn(context, warning);
  // The nodes of a job restore one checkpoint and share one log, so node 0 speaks for all.
  if (options.rank) return restored;
  if (source && restored) await remarkOnInherited(context, spec, restored);
  else remarkOnOwnSaves(context, spec, restored?.written ?? []);
  return restored;
}
