import type { AttemptFacts } from '../../shared/contracts/attempt-report.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { formatDuration } from '../../shared/runtime/units.js';
import { pause, unlessAborted } from '../../shared/runtime/waiting.js';
import type { AttemptContext } from './context/attempt-context.js';
import { countdown, forAtMost, killOrAbandon, type Running } from './end-script.js';
import { Silence } from './silence.js';
import type { Workspace } from './workspace/node-runtime.js';

const TICK_MS = 250;
/** A longer gap between two ticks is a suspended machine, or a worker that was not reading the script's output. */
const LONGEST_TICK_MS = 1000;
/** The look may have to wait for the copy of a large save. */
const LOOK_PATIENCE_MS = 30_000;

/** Warns of a script that is silent for unusually long, and ends one that passes its `stall_timeout_seconds`. */
export class HangWatch {
  readonly silence: Silence;
  /** Set once the script has been found stalled: the attempt's reason. */
  stall: string | undefined;
  private readonly timeoutMs: number;

  constructor(
    private readonly context: AttemptContext,
    spec: JobSpec,
    private readonly workspace: Workspace,
    private readonly sayStacksOfOthers: () => Promise<void>,
  ) {
    const earlier = context.claimed.job.attempts.map((attempt) => attempt.longest_silence_ms ?? 0);
    this.silence = new Silence(Math.max(0, ...earlier), context.host.settings.silenceWarningMs);
    this.timeoutMs = (spec.stall_timeout_seconds ?? Number.POSITIVE_INFINITY) * 1000;
  }

  addTo(facts: AttemptFacts): AttemptFacts {
    if (!facts.script_started) return facts;
    const warning = facts.script_exited ? undefined : this.silence.warning;
    return { ...facts, ...this.silence.facts, warnings: [...facts.warnings, ...(warning ? [warning] : [])] };
  }

  /** Resolves, and never rejects, soon after the script has exited. */
  async watch(running: Running): Promise<void> {
    const { exited, checkpointer } = running;
    while (!exited.aborted) {
      const startedAt = performance.now();
      await pause(TICK_MS, exited);
      if (exited.aborted) return;
      const tickMs = performance.now() - startedAt;
      if (this.isBeingEnded || (await checkpointer.hasCommitToAnswer())) continue;
      this.silence.add(Math.min(tickMs, LONGEST_TICK_MS));
      if (!this.isOverdue) continue;
      // A large output is seldom listed, so the script may have saved unseen.
      await forAtMost(countdown(LOOK_PATIENCE_MS), [exited], (signal) => checkpointer.lookAgain(signal));
      if (this.isOverdue && !exited.aborted) return this.endStalled(running);
    }
  }

  async sayStacks(): Promise<void> {
    const stacks = await this.workspace.access
      .stacks()
      .catch((error) => `Its stacks cannot be read: ${messageOf(error)}`);
    this.context.log.say(stacks.trimEnd());
  }

  private get isBeingEnded(): boolean {
    const { isStopped, handOff } = this.context.interruptions;
    return isStopped || handOff.isFinal;
  }

  private get isOverdue(): boolean {
    return this.silence.ms >= this.timeoutMs && !this.isBeingEnded;
  }

  /** No SIGTERM: what a handler saved from the middle of a hang could not be trusted, and would pass for progress. */
  private async endStalled(running: Running): Promise<void> {
    const { checkpointer, exited, say } = running;
    const { stopGraceMs } = this.context.host.settings;
    const silent = `printed and saved nothing for ${formatDuration(this.timeoutMs)}`;
    this.stall = `it stalled: its script ${silent} (stall_timeout_seconds)`;
    say(`The script has stalled: it has ${silent}. This is where it stands:`);
    await Promise.all([
      unlessAborted(Promise.all([this.sayStacks(), this.sayStacksOfOthers()]), exited).catch(() =>
        say('It has exited meanwhile'),
      ),
      forAtMost(countdown(stopGraceMs), [exited], (signal) => checkpointer.captureWhatIsSaved(signal)),
    ]);
    if (exited.aborted) return;
    say('The script is killed');
    await killOrAbandon(running, stopGraceMs);
  }
}
