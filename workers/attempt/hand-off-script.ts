import { Doorbell, pause } from '../../shared/runtime/waiting.js';
import type { HandOff } from './context/hand-off.js';
import { forAtMost, type MsLeft, type Running, terminateThenKill } from './end-script.js';
import { untilLastSave, untilSaveHasRested } from './last-save.js';

const POLL_MS = 10;
const IDLE_MS = 60_000;

async function until(isOver: () => boolean, signal: AbortSignal): Promise<void> {
  while (!isOver() && !signal.aborted) await pause(POLL_MS, signal);
}

/** One try at ending a script in time, losing as little of its work as it allows. */
class ScriptHandOff {
  /** The script was killed at the very end of a save. */
  hasHeld = false;
  private readonly calledOff: AbortSignal;
  private readonly msLeft: MsLeft = () => this.handOff.msLeftForScript;

  constructor(
    private readonly running: Running,
    private readonly handOff: HandOff,
  ) {
    this.calledOff = handOff.whenCalledOff;
  }

  /** Returns whether the script is gone or going. If not, the hand-off was called off. */
  async run(): Promise<boolean> {
    const { saves, exited } = this.running;
    await saves.askToHandOff();
    while (!this.calledOff.aborted && !exited.aborted) {
      if (await (this.isTraining ? this.endWhenParked() : this.endAfterOwnSave())) return true;
    }
    saves.callOffHandOff();
    return exited.aborted;
  }

  private get isTraining(): boolean {
    return this.running.saves.autoResume?.isTraining ?? false;
  }

  /** The first half of the time that is left now. */
  private halfOfTime(): MsLeft {
    const halfMs = this.msLeft() / 2;
    const startedAt = performance.now();
    return () => {
      const spentMs = performance.now() - startedAt;
      return Math.min(halfMs, (spentMs + this.msLeft()) / 2) - spentMs;
    };
  }

  /** Returns false if the training ends, or auto_resume stands aside, before it has paused. */
  private async endWhenParked(): Promise<boolean> {
    const { script, saves, exited, say } = this.running;
    this.handOff.makeFinal();
    say('Training saves after the step that it is at');
    await saves.askToPark();
    await forAtMost(this.msLeft, [exited], (signal) =>
      until(() => !this.isTraining || Boolean(saves.autoResume?.isParked), signal),
    );
    if (!this.isTraining) return false;
    script.kill();
    return true;
  }

  /** For a script that saves by itself, or when it sees BATON_SAVE_FILE or SIGTERM. False if it is not being ended. */
  private async endAfterOwnSave(): Promise<boolean> {
    const { script, checkpointer, saves, say } = this.running;
    const handlesTermination = await script.handlesTermination();
    // The handler may well be a library's, which saves nothing.
    if (handlesTermination && !saves.saveFile.isHeeded) {
      await this.whileWaiting(this.halfOfTime(), (signal) => checkpointer.untilNotSaving(signal));
      return this.mayStop() && this.terminate();
    }
    say('The script runs on until it next saves');
    const lastSave = await this.whileWaiting(handlesTermination ? this.halfOfTime() : this.msLeft, (signal) =>
      // Drains are rare, so the few steps that they repeat are not worth a save in doubt.
      (this.handOff.isForMode ? untilSaveHasRested : untilLastSave)(this.running, signal),
    );
    this.hasHeld = lastSave === 'held';
    if (this.hasHeld) return true;
    if (!this.mayStop()) {
      checkpointer.carryOn();
      return false;
    }
    if (lastSave === 'none' && handlesTermination) return this.terminate();
    script.kill();
    return true;
  }

  /** The wait also ends when a training begins, since auto_resume then knows better how to end it. */
  private whileWaiting<T>(msLeft: MsLeft, wait: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return forAtMost(() => (this.isTraining ? 0 : msLeft()), [this.running.exited, this.calledOff], wait);
  }

  /** Whether the script may be stopped now. A yes makes the hand-off final. */
  private mayStop(): boolean {
    if (this.calledOff.aborted || this.isTraining) return false;
    this.handOff.makeFinal();
    return true;
  }

  private async terminate(): Promise<true> {
    if (!this.running.exited.aborted) this.running.say('Sending SIGTERM');
    await terminateThenKill(this.running, () => this.msLeft);
    return true;
  }
}

/** Hands the script off whenever that is asked for, until it has exited. True if it was killed at the end of a save. */
export async function handOffWhenAsked(running: Running, handOff: HandOff): Promise<boolean> {
  const asked = new Doorbell();
  handOff.onAsked(asked.ring);
  while (!running.exited.aborted) {
    const ending = handOff.isAsked && new ScriptHandOff(running, handOff);
    if (!ending) await asked.wait(IDLE_MS, running.exited);
    else if (await ending.run()) return ending.hasHeld;
  }
  return false;
}
