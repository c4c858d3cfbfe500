import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { JobSpec } from '../../shared/contracts/submission.js';
import type { AttemptContext } from '../../workers/attempt/context/attempt-context.js';
import { AutoResume } from '../../workers/attempt/resume/auto-resume.js';
import { AutoResumeRemarks } from '../../workers/attempt/resume/auto-resume-remarks.js';
import { restoreOutput } from '../../workers/attempt/resume/restore-output.js';
import type { Workspace } from '../../workers/attempt/workspace/node-runtime.js';
import { PYTHON } from '../support/python.js';
import { tempFolder } from '../support/temp-folder.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers());

/** An attempt that follows one whose script ran for a minute and saved nothing. */
function secondAttempt(rank = 0): AttemptContext {
  const attempts = [{ script_started_at: 1, script_ended_at: 60_001 }];
  return {
    claimed: { job: { attempts, checkpoints: [] } },
    calls: { task: { rank } },
    log: { say: () => {}, masked: (text) => text },
    facts: { warnings: [] },
  } as unknown as AttemptContext;
}

test.each([
  { importsFor: 0, warnsAt: 65 },
  { importsFor: 180, warnsAt: 245 },
  { importsFor: 3600, warnsAt: 605 },
])('a script that imports for $importsFor s is said to use no framework after $warnsAt s', (expected) => {
  const context = secondAttempt();
  const remarks = new AutoResumeRemarks(context);
  while (context.facts.warnings.length === 0 && performance.now() < 3_600_000) {
    vi.advanceTimersByTime(5000);
    if (performance.now() <= expected.importsFor * 1000) remarks.noteEvent({ event: 'importing' });
    remarks.warnIfUnused(false);
  }
  expect(performance.now()).toBe(expected.warnsAt * 1000);
});

test('Python reports that it is still importing, but not for every module', async () => {
  const runDir = tempFolder();
  const script = `
import time
now = 0
time.monotonic = lambda: now
import baton_auto_resume
baton_auto_resume.start()
import colorsys
now = 6
import json, wave`;
  const env = {
    PATH: process.env.PATH,
    BATON_AUTO_RESUME_DIR: runDir,
    BATON_COMMIT_FILE: join(runDir, 'commit'),
  };
  const cwd = fileURLToPath(new URL('../../workers/frameworks', import.meta.url));
  execFileSync(PYTHON, ['-B', '-c', script], { cwd, env });
  expect(await new AutoResume(runDir).update()).toEqual([{ event: 'importing' }]);
});

test('only node 0 says that there is no save to resume from', async () => {
  const nodes = [secondAttempt(0), secondAttempt(1)];
  const workspace = { outputDir: tempFolder() } as Workspace;
  for (const node of nodes) await restoreOutput(node, {} as JobSpec, workspace, new AbortController().signal);
  expect(nodes.map(({ facts }) => facts.warnings)).toEqual([
    [expect.stringMatching(/^There is no save to resume from/)],
    [],
  ]);
});
