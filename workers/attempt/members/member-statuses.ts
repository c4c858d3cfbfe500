import type { AttemptFacts } from '../../../shared/contracts/attempt-report.js';
import { pause } from '../../../shared/runtime/waiting.js';
import type { Crew } from '../../nodes/crew.js';
import type { Remote } from '../../nodes/services.js';
import type { AttemptContext } from '../context/attempt-context.js';
import type { MemberService, MemberStatus } from './membership.js';

const ASK_EVERY_MS = 100;

/** On rank 0: what the other members' workers want and have seen. The asking also shows them that rank 0 is alive. */
export class MemberStatuses {
  onOutput: () => void = () => {};
  private readonly latest = new Map<number, MemberStatus>();

  constructor(
    private readonly context: AttemptContext,
    private readonly crew: Crew,
  ) {}

  /** Until the link is closed. */
  async keepAsking(rank: number, member: Remote<MemberService>): Promise<void> {
    for (; ; await pause(ASK_EVERY_MS)) {
      const status = await member.status().catch(() => undefined);
      if (!status) return;
      if (status.lastOutputAt !== this.latest.get(rank)?.lastOutputAt) this.onOutput();
      this.latest.set(rank, status);
      this.passOnHandOff(rank, status);
    }
  }

  addTo(facts: AttemptFacts): AttemptFacts {
    const warnings = [...facts.warnings];
    let { checkpoint_problem } = facts;
    const shown = new Set(warnings);
    for (const [rank, status] of this.latest) {
      const name = this.crew.nameOf(rank);
      checkpoint_problem ??= status.checkpointProblem && `on ${name}, ${status.checkpointProblem}`;
      for (const warning of status.warnings.filter((each) => !shown.has(each))) {
        shown.add(warning);
        warnings.push(`On ${name}: ${warning}`);
      }
    }
    return { ...facts, warnings, checkpoint_problem };
  }

  private passOnHandOff(rank: number, { handOff }: MemberStatus): void {
    const now = performance.now();
    this.context.interruptions.handOff.set(
      `node ${rank}`,
      handOff && {
        reason: `on ${this.crew.nameOf(rank)}, ${handOff.reason}`,
        scriptBy: now + handOff.scriptMs,
        uploadsBy: handOff.uploadsMs === null ? undefined : now + handOff.uploadsMs,
      },
    );
  }
}
