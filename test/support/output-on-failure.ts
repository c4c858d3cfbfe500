import { beforeEach } from 'vitest';
import { startedProcesses } from './test-process.js';

const SHOWN_CHARACTERS = 8000;

beforeEach(({ onTestFailed }) => {
  const before = new Map(startedProcesses.map((child) => [child, child.output.length]));
  onTestFailed(({ task }) => {
    for (const child of startedProcesses) {
      const output = child.output.slice(before.get(child)).slice(-SHOWN_CHARACTERS).trimEnd();
      if (output)
        process.stderr.write(`\n--- ${child.name} (${child.pid}) during "${task.name}"\n${output}\n`);
    }
  });
});
