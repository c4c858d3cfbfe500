import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from './temp-folder.js';

/** Holds a script at a line of Python until the test opens it. The script must run without a sandbox. */
export function makeGate(): { python: string; open(): void } {
  const path = join(tempFolder(), 'open');
  return {
    python: `while not __import__('os').path.exists(${JSON.stringify(path)}): __import__('time').sleep(0.02)`,
    open: () => writeFileSync(path, ''),
  };
}
