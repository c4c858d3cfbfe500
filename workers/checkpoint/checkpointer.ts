import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { CaptureLoop } from './capture-loop.js';
import type { CaptureParts } from './capture-parts.js';
import { Checkpoints, type FinalOptions } from './checkpoints.js';
import { holdsContent } from './detect/changes.js';
import { finalCapture, type ScriptEnding, whatWasLeft } from './final-checkpoint.js';
import { GrownLogs } from './grown-logs.js';
import type { RunningParts } from './spooler.js';
import { UploadQueue } from './upload-queue.js';

/** Takes the checkpoints of an attempt that runs on one node. */
export class Checkpointer extends Checkpoints {
  protected readonly uploads = new UploadQueue(this.options, this.problems, this.pacing);

  protected loopOver(parts: RunningParts): CaptureLoop {
    return new CaptureLoop(parts);
  }

  protected refreshLogs(parts: CaptureParts, ending: AbortSignal): Promise<void> {
    return this.uploads.refreshLogs(new GrownLogs(parts), ending);
  }

  protected untilUploaded(): Promise<void> {
    return this.uploads.untilIdle();
  }

  protected async storeFinal(
    parts: CaptureParts,
    how: ScriptEnding,
    { leftMs, persist }: FinalOptions,
  ): Promise<UploadedCheckpoint | null> {
    const left = how === 'killed' ? undefined : await whatWasLeft(parts, how);
    if (!left) return null;
    if (how === 'completed' || (how !== 'crashed' && holdsContent(left.listing)))
      await this.uploads.makeWayFor(left.listing, leftMs);
    await this.uploads.untilIdle();
    const capture = await finalCapture(parts, how, left, leftMs);
    return capture ? this.uploads.uploadFinal(capture, persist) : null;
  }
}
