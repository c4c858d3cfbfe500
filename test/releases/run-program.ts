import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { cleanEnv } from '../support/baton.js';
import type { Build } from '../support/release.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';

/** Runs a user's program beside `files`, with this build as its `baton-grid`. Gives the JSON that it prints. */
export async function runProgram(
  build: Build,
  source: string,
  { files, env }: { files?: Record<string, string>; env?: NodeJS.ProcessEnv },
) {
  const cwd = tempFolder({ ...files, 'program.mjs': source });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(build.folder, join(cwd, 'node_modules/baton-grid'));
  const program = new TestProcess('program', [process.execPath, 'program.mjs'], {
    cwd,
    env: { ...cleanEnv(), ...env },
  });
  expect(await program.exited, program.stderr).toMatchObject({ code: 0 });
  return JSON.parse(program.stdout);
}
