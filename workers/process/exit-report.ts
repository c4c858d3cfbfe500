import { stripVTControlCharacters } from 'node:util';
import { exceptionIn, OF_LAUNCHER } from '../../shared/contracts/error-words.js';
import { KIB } from '../../shared/runtime/units.js';
import type { ScriptExit } from './script-process.js';

const KEPT_BYTES = 64 * KIB;
const KEPT_LINES = 1000;
const SHOWN_LINES = 40;
const SHOWN_CHARACTERS = 4000;

/** The last lines as a terminal would be left showing them: a line drawn again and again, in its last state. */
function lastLines(text: string, most: number): string {
  const lines: string[] = [];
  for (let end = text.length; end >= 0 && lines.length <= most; ) {
    const start = end === 0 ? 0 : text.lastIndexOf('\n', end - 1) + 1;
    let drawn = end;
    while (drawn > start && text[drawn - 1] === '\r') drawn--;
    const state = text.slice(start, drawn);
    lines.push(state.slice(state.lastIndexOf('\r') + 1) + (drawn < end ? '\r' : ''));
    end = start - 1;
  }
  return lines.reverse().join('\n');
}

/** The end of a process's stderr, in bounded memory. */
export class StderrTail {
  /** One character a byte, because a chunk may end in the middle of a character. */
  private bytes = '';

  add(chunk: Buffer): void {
    this.bytes += chunk.subarray(-KEPT_BYTES).toString('latin1');
    if (this.bytes.length > 2 * KEPT_BYTES) this.bytes = lastLines(this.bytes, KEPT_LINES).slice(-KEPT_BYTES);
  }

  text(): string {
    const text = this.plainLines(SHOWN_LINES);
    if (text.length <= SHOWN_CHARACTERS) return text;
    // Cut at a line or a word, so that no half of a secret is left for redaction to miss.
    const end = text.slice(-SHOWN_CHARACTERS);
    const boundary = end.includes('\n') ? end.indexOf('\n') : end.indexOf(' ');
    return `...${end.slice(Math.max(0, boundary))}`.toWellFormed();
  }

  /** The script's exception, if a launcher's summary has pushed that out of `text()`. */
  buriedException(masked: (text: string) => string): string | undefined {
    const kept = masked(this.plainLines(KEPT_LINES));
    const exception = OF_LAUNCHER.test(kept) ? exceptionIn(kept) : undefined;
    return exception && !masked(this.text()).includes(exception) ? exception.toWellFormed() : undefined;
  }

  private plainLines(most: number): string {
    const decoded = Buffer.from(lastLines(this.bytes, most), 'latin1').toString();
    return stripVTControlCharacters(decoded)
      .replace(/[\r\0]/g, '')
      .trimEnd();
  }
}

/** A job's error for a process that failed. `what` is its subject, such as "the script". */
export function describeExit(what: string, exit: ScriptExit, stderrTail: string, exception?: string): string {
  const how = exit.signal
    ? `was killed by ${exit.signal} (exit code ${exit.code})`
    : `exited with code ${exit.code}`;
  const ending = exit.outOfMemory ? `${what} ran out of memory and ${how}` : `${what} ${how}`;
  const summary = exception ? `${ending}: ${exception}` : ending;
  return stderrTail ? `${summary}:\n${stderrTail}` : summary;
}
