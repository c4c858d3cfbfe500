import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import type { CaptureParts } from '../checkpoint/capture-parts.js';
import { Checkpoints, type FinalOptions } from '../checkpoint/checkpoints.js';
import type { ScriptEnding } from '../checkpoint/final-checkpoint.js';
import type { CheckpointerOptions } from '../checkpoint/options.js';
import type { RunningParts } from '../checkpoint/spooler.js';
import type { Crew } from '../nodes/crew.js';
import { MemberPart } from './member-part.js';
import { NumberedSaves } from './numbered-saves.js';
import { PARTS } from './part.js';
import { PartQueue } from './part-queue.js';
import { RoundLoop } from './round-loop.js';

export interface Membership {
  crew: Crew;
  /** This member's script has exited with 0, and the others' may still run. */
  readonly isDone: boolean;
  /** For rank 0: resolves once every other member has said how its script ended, or is lost. */
  untilOthersReported(): Promise<unknown>;
}

/** Takes the checkpoints of an attempt on several nodes. Every member has one, and rank 0's directs them all. */
export class CrewCheckpointer extends Checkpoints {
  protected readonly uploads: PartQueue;
  private readonly numberedSaves: NumberedSaves;
  private part: MemberPart | undefined;
  private rounds: RoundLoop | undefined;

  constructor(
    options: CheckpointerOptions,
    private readonly membership: Membership,
  ) {
    super({ ...options, nodes: membership.crew.size });
    this.uploads = new PartQueue(this.options, membership.crew.rank);
    this.numberedSaves = new NumberedSaves(options.outputDir);
  }

  /** Where one node's save ends says nothing of the others'. */
  override get saveEnd(): undefined {
    return undefined;
  }

  override async prepare(): Promise<CaptureParts> {
    const parts = await super.prepare();
    this.numberedSaves.begin(parts.watcher.listing);
    return parts;
  }

  override close(): void {
    this.numberedSaves.close();
  }

  protected loopOver(parts: RunningParts): RoundLoop | undefined {
    const { membership, uploads, options } = this;
    const { script } = parts;
    uploads.noteStart();
    const own: RunningParts = {
      ...parts,
      // Rank 0 asks for the last part after this member has stopped watching.
      signal: options.signal,
      // A folder may be whole only together with the other members'.
      isPattern: () => false,
      script: {
        filesOpenForWriting: () => script.filesOpenForWriting(),
        phase: async () => (membership.isDone ? 'running' : script.phase()),
      },
    };
    this.part = new MemberPart(own, uploads, this.numberedSaves, () => membership.isDone);
    membership.crew.offer(PARTS, this.part);
    if (membership.crew.rank === 0) this.rounds = new RoundLoop(parts, membership.crew);
    return this.rounds;
  }

  protected async refreshLogs(_: CaptureParts, ending: AbortSignal): Promise<void> {
    await this.rounds?.uploads.refresher.run(ending);
  }

  protected async untilUploaded(): Promise<void> {
    await this.rounds?.uploads.untilIdle();
  }

  protected async storeFinal(
    _: CaptureParts,
    how: ScriptEnding,
    options: FinalOptions,
  ): Promise<UploadedCheckpoint | null> {
    const { part, rounds, membership } = this;
    if (part) part.final = { ...options, how };
    if (!rounds) return null;
    await membership.untilOthersReported();
    return rounds.storeFinal(options.persist).catch((error) => {
      // The job goes on from the checkpoint before, as after the loss of any worker.
      if (how === 'completed' || membership.crew.isWhole) throw error;
      return null;
    });
  }
}
