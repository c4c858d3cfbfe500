import { stripVTControlCharacters } from 'node:util';
import { KIB } from '../../shared/runtime/units.js';
import type { ScriptExit } from './script-process.js';

const KEPT_BYTES = 64 * KIB;
const SHOWN_LINES = 40;
const SHOWN_CHARACTERS = 4000;

/** What a terminal would be left showing: only the last state of a line that was drawn again and again. */
function withoutOverdrawn(text: string): string {
  return text
    .split('\n')
    .map((line) => {
      const states = line.split('\r');
      const last = states.findLastIndex(Boolean);
      return states.slice(Math.max(0, last)).join('\r');
    })
    .join('\n');
}

/** The end of a process's stderr, in bounded memory. */
export class StderrTail {
  /** One character a byte, because a chunk may end in the middle of a character. */
  private bytes = '';

  add(chunk: Buffer): void {
    this.bytes += chunk.subarray(-KEPT_BYTES).toString('latin1');
    if (this.bytes.length > 2 * KEPT_BYTES) this.bytes = withoutOverdrawn(this.bytes).slice(-KEPT_BYTES);
  }

  text(): string {
    const decoded = Buffer.from(withoutOverdrawn(this.bytes), 'latin1').toString();
    const lines = stripVTControlCharacters(decoded)
      .replace(/[\r\0]/g, '')
      .trimEnd()
      .split('\n');
    const text = lines.slice(-SHOWN_LINES).join('\n');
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
