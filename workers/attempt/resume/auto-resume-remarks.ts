import { describeLoggedValues } from '../../../shared/contracts/logged-values.js';
import type { DatedSave } from '../../checkpoint/detect/save-dates.js';
import { LIKELY, likelihoodOfSave } from '../../checkpoint/detect/save-names.js';
import { type AttemptContext, warn, withdrawWarning } from '../context/attempt-context.js';
import type { AutoResumeEvent } from './auto-resume.js';

/** How long after its last import a script may take to import a framework. */
const PATIENCE_MS = 60_000;
/** A script that keeps starting other Pythons never stops importing. */
const MOST_PATIENCE_MS = 10 * PATIENCE_MS;
const NO_FRAMEWORK =
  'auto_resume has nothing to work with: the script has not trained with the Hugging Face Trainer, Lightning or ' +
  "Keras's fit. A script with its own loop must save by itself. Make it load its save with --resume-args, as in " +
  `--resume-args '--resume \${latest:*.pt}', and check that with --test-resume.`;

/** Tells the user what auto_resume does, and where it can do nothing. */
export class AutoResumeRemarks {
  private readonly startedAt = performance.now();
  private lastImportAt = this.startedAt;
  private frameworkIs: 'unseen' | 'imported' | 'used' = 'unseen';
  private ownSaves = 0;
  private hasFailed = false;

  constructor(private readonly context: AttemptContext) {}

  noteEvent(event: AutoResumeEvent): void {
    const { context } = this;
    if (event.event === 'importing') {
      this.lastImportAt = performance.now();
      return;
    }
    if (event.event === 'imported') {
      if (this.frameworkIs === 'unseen') this.frameworkIs = 'imported';
      return;
    }
    if (event.event === 'logged') {
      context.log.say(describeLoggedValues(event));
      return;
    }
    this.frameworkIs = 'used';
    withdrawWarning(context, NO_FRAMEWORK);
    if (event.event === 'resumed') {
      const save = event.by === 'script' ? 'the save that the script chose' : 'its last save';
      context.log.say(
        event.finished
          ? `auto_resume: this training had already finished at ${event.where}, so its result is loaded`
          : `auto_resume: training goes on at ${event.where}, from ${save}`,
      );
    } else if (event.event === 'resized') {
      context.log.say(
        `auto_resume: the number of processes has changed from ${event.before} to ${event.now}. The weights, the optimiser and ` +
          'the step are kept, but the data is shared out anew, so some of it may be repeated or skipped, and the result ' +
          'will differ from that of an undisturbed run',
      );
    } else if (event.event === 'apart') {
      warn(
        context,
        `The training on node 0 takes in only ${event.joined} of the ${event.nodes} nodes. Any other trains apart from it, ` +
          "and auto_resume does not save it. Start the script with torchrun, and give Lightning's Trainer num_nodes=int(os.environ['BATON_NODES']).",
      );
    } else if (event.event === 'parked') {
      context.log.say('auto_resume: training has saved and paused');
    } else if (event.event === 'failed' && !this.hasFailed) {
      this.hasFailed = true;
      warn(
        context,
        `auto_resume stands aside, because it could not ${event.doing}: ${event.cause}. The script runs on without it.`,
      );
    }
  }

  noteSave({ files }: DatedSave): void {
    if (files.some(({ path }) => likelihoodOfSave(path) >= LIKELY)) this.ownSaves++;
  }

  /** A script that has imported a framework may prepare its data for hours, and save a first model, before it trains. */
  warnIfUnused(scriptHasCompleted: boolean): void {
    if (this.frameworkIs === 'used') return;
    const deadline = Math.min(this.lastImportAt + PATIENCE_MS, this.startedAt + MOST_PATIENCE_MS);
    const isOverdue =
      this.frameworkIs === 'imported' ? this.ownSaves > 1 : this.ownSaves > 0 || performance.now() > deadline;
    if (scriptHasCompleted || isOverdue) warn(this.context, NO_FRAMEWORK);
  }
}
