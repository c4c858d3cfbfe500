import { stripVTControlCharacters } from 'node:util';

/** What a script printed earlier says nothing of why it ends. */
const RECENT_MS = 60_000;
const LONGEST_LINE = 1000;

/** The last line of a Python traceback, or a launcher's word of a crash. Launchers put the rank before it. */
const ERROR_LINE =
  /^(?:\[\w+\]: ?)*((?:[\w.]*(?:Error|Exception))(?::.*)?)$|(Signal \d+ \(SIG(?!TERM|ABRT)\w+\) received).*/;
/** A launcher only passes on that one of its ranks has failed. */
const OF_LAUNCHER =
  /ChildFailedError|SignalException|CalledProcessError|ProcessRaisedException|ProcessExitedException/;
/** What Gloo, NCCL, torch's store, JAX and plain sockets say when the other end has gone. */
const OF_LOST_PEER =
  /Connection (closed|reset) by (remote )?peer|Broken ?pipe|ConnectionResetError|EOFError|Dist(Network|Store|Backend)Error|Rendezvous\w*Error|remote process exited|ncclRemoteError|Failed to recv|gloo\/transport|CoordinationService|coordination service/i;

/** What the errors that a script printed say of its failure. */
export interface Blame {
  /** The first that is not about another node. */
  ownError?: string;
  /** It printed only errors that another node's end would cause. */
  followsPeer: boolean;
}

/** When one rank fails, all do, and they may exit in any order. Their errors tell the cause from its consequences. */
export class ErrorLines {
  private unfinished = '';
  private own: { line: string; at: number } | undefined;
  private peerErrorAt = Number.NEGATIVE_INFINITY;

  add(stderr: Buffer): void {
    const lines = (this.unfinished + stderr.toString()).split(/[\r\n]/);
    this.unfinished = (lines.pop() ?? '').slice(0, LONGEST_LINE);
    for (const line of lines) this.note(stripVTControlCharacters(line.slice(0, LONGEST_LINE)).trimEnd());
  }

  get blame(): Blame {
    const ownError = this.recentOwn?.line;
    return { ownError, followsPeer: !ownError && performance.now() - this.peerErrorAt < RECENT_MS };
  }

  private get recentOwn(): { line: string } | undefined {
    return this.own && performance.now() - this.own.at < RECENT_MS ? this.own : undefined;
  }

  private note(line: string): void {
    if (OF_LOST_PEER.test(line)) {
      this.peerErrorAt = performance.now();
      return;
    }
    const [, error = '', crash = error] = ERROR_LINE.exec(line) ?? [];
    // What follows the loss of a peer is the script's handling of that.
    if (crash && !OF_LAUNCHER.test(crash) && !this.blame.followsPeer)
      this.own = { line: crash, at: performance.now() };
  }
}
