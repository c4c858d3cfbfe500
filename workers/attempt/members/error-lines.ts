import { stripVTControlCharacters } from 'node:util';
import { OF_LAUNCHER, OF_LOST_PEER } from '../../../shared/contracts/error-words.js';

/** What a script printed earlier says nothing of why it ends. */
const RECENT_MS = 30_000;
const LONGEST_LINE = 1000;

/** The last line of a Python traceback, or a launcher's word of a crash. Launchers put the rank before it. */
const ERROR_LINE =
  /^(?:\[\w+\]: ?)*((?:[\w.]*(?:Error|Exception))(?::.*)?)$|(Signal \d+ \(SIG(?!TERM|ABRT)\w+\) received).*/;
/** A script's own sockets say this of another rank, but so does a download that breaks. */
const OF_ANY_SOCKET = /ConnectionResetError|BrokenPipeError|EOFError|Connection reset by peer/;

/** What the errors that a script printed say of its failure. */
export interface Blame {
  /** The latest that is not about another node. */
  ownError?: string;
  /** Set if it printed only errors that another node's end would cause. */
  followsPeer?: 'surely' | 'perhaps';
}

/** When one rank fails, all do, and they may exit in any order. Their errors tell the cause from its consequences. */
export class ErrorLines {
  private unfinished = '';
  private own: { line: string; at: number } | undefined;
  private ofPeer: { how: Blame['followsPeer']; at: number } | undefined;

  add(stderr: Buffer): void {
    const lines = (this.unfinished + stderr.toString()).split(/[\r\n]/);
    this.unfinished = (lines.pop() ?? '').slice(0, LONGEST_LINE);
    for (const line of lines) this.note(stripVTControlCharacters(line.slice(0, LONGEST_LINE)).trimEnd());
  }

  get blame(): Blame {
    const ownError = ifRecent(this.own)?.line;
    return ownError ? { ownError } : { followsPeer: ifRecent(this.ofPeer)?.how };
  }

  private note(line: string): void {
    const at = performance.now();
    const [, error = '', crash = error] = ERROR_LINE.exec(line) ?? [];
    const { followsPeer } = this.blame;
    if (OF_LOST_PEER.test(line)) this.ofPeer = { how: 'surely', at };
    else if (OF_ANY_SOCKET.test(crash)) this.ofPeer = { how: followsPeer ?? 'perhaps', at };
    // What follows the loss of a peer is the script's handling of that.
    else if (crash && !OF_LAUNCHER.test(crash) && followsPeer !== 'surely') this.own = { line: crash, at };
  }
}

function ifRecent<Seen extends { at: number }>(seen: Seen | undefined): Seen | undefined {
  return seen && performance.now() - seen.at < RECENT_MS ? seen : undefined;
}
