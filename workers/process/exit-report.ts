import { stripVTControlCharacters } from 'node:util';
import { KIB } from '../../shared/runtime/units.js';
import type { ScriptExit } from './script-process.js';

const KEPT_BYTES = 64 * KIB;
const SHOWN_LINES = 40;
const SHOWN_CHARACTERS = 4000;

/** The last lines as a terminal would be left showing them: a line drawn again and again, in its last state. */
function lastLines(text: string): string {
  const lines: string[] = [];
  for (let end = text.length; end >= 0 && lines.length <= SHOWN_LINES; ) {
    const start = end === 0 ? 0 : text.lastIndexOf('\n', end - 1) + 1;
    let drawn = end;
    while (drawn > start && text[drawn - 1] === '\r') drawn--;
    const state = text.slice(start, drawn);
    lines.unshift(state.slice(state.lastIndexOf('\r') + 1) + (drawn < end ? '\r' : ''));
    end = start - 1;
  }
  return lines.join('\n');
}

/** The end of a process's stderr, in bounded memory. */
export class StderrTail {
  /** One character a byte, because a chunk may end in the middle of a character. */
  private bytes = '';

  add(chunk: Buffer): void {
    this.bytes += chunk.subarray(-KEPT_BYTES).toString('latin1');
    if (this.bytes.length > 2 * KEPT_BYTES) this.bytes = lastLines(this.bytes).slice(-KEPT_BYTES);
  }

  text(): string {
    const decoded = Buffer.from(lastLines(this.bytes), 'latin1').toString();
    const text = stripVTControlCharacters(decoded)
      .replace(/[\r\0]/g, '')
      .trimEnd();
    if (text.length <= SHOWN_CHARACTERS) return text;
    // Cut at a line or a word, so that no half of a secret is left for redaction to miss.
    const end = text.slice(-SHOWN_CHARACTERS);
    const boundary = end.includes('\n') ? end.indexOf('\n') : end.indexOf(' ');
    return `...${end.slice(Math.max(0, boundary))}`.toWellFormed();
  }
}

/** A job's error for a process that failed. `what` is its subject, such as "the script". */
export function describeExit(what: string, exit: ScriptExit, stderrTail: string): string {
  const how = exit.signal
    ? `was killed by ${exit.signal} (exit code ${exit.code})`
    : `exited with code ${exit.code}`;
  const summary = exit.outOfMemory ? `${what} ran out of memory and ${how}` : `${what} ${how}`;
  return stderrTail ? `${summary}:\n${stderrTail}` : summary;
}
