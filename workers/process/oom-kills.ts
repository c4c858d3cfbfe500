import type { StderrTail } from './exit-report.js';

const POLL_MS = 1000;
const KILLED_CODE = 137;
// A killed leader is reported at once. A launcher may take much longer to give up on a killed child.
const LEADER_WINDOW_MS = 10_000;
const CHILD_WINDOW_MS = 60_000;
const CHILD_WAS_KILLED = /SIGKILL|\bkilled\b|signal 9\b|(code|status)\W+(-9|137)\b|terminated abruptly/i;

export interface OomWatch {
  /** Whether a kill for lack of memory accounts for this exit. Each kill accounts for one exit only. */
  explains(exitCode: number, stderr: StderrTail): boolean;
  stop(): void;
}

/** Matches the kernel's count of out-of-memory kills, which names no victim, with scripts that die. */
export class OomKills {
  private unexplained: { number: number; seenAt: number }[] = [];
  private count: number;

  constructor(private readonly readCount: () => number) {
    this.count = readCount();
  }

  watch(): OomWatch {
    this.poll();
    const countAtStart = this.count;
    const timer = setInterval(() => this.poll(), POLL_MS).unref();
    return {
      stop: () => clearInterval(timer),
      explains: (exitCode, stderr) => {
        if (exitCode === 0) return false;
        if (exitCode === KILLED_CODE) return this.claim(countAtStart, LEADER_WINDOW_MS);
        return CHILD_WAS_KILLED.test(stderr.text()) && this.claim(countAtStart, CHILD_WINDOW_MS);
      },
    };
  }

  private claim(after: number, withinMs: number): boolean {
    this.poll();
    const since = performance.now() - withinMs;
    const index = this.unexplained.findLastIndex((kill) => kill.number > after && kill.seenAt > since);
    if (index >= 0) this.unexplained.splice(index, 1);
    return index >= 0;
  }

  private poll(): void {
    const seenAt = performance.now();
    this.unexplained = this.unexplained.filter((kill) => seenAt - kill.seenAt < CHILD_WINDOW_MS);
    for (const latest = this.readCount(); this.count < latest; ) {
      this.unexplained.push({ number: ++this.count, seenAt });
    }
  }
}
