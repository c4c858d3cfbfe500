import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PYTHON } from '../support/python.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';

export const INSTALL_LINE = /^BATON_JOIN_URL=.*install\.sh.*(?=\n)/m;

const pathOf = (program: string) =>
  execFileSync('sh', ['-c', 'command -v "$0"', program], { encoding: 'utf8' }).trim();

interface Options {
  /** Put before every command. */
  wrapper?: string[];
  /** More programs on PATH, each as a path or as the text of a script. */
  programs?: Record<string, string>;
}

/** An empty home with an awkward name, and a PATH with only curl and Python. */
export function bareMachine({ wrapper = [], programs = {} }: Options = {}) {
  const [bin, around] = [tempFolder(), tempFolder()];
  chmodSync(bin, 0o755);
  chmodSync(around, 0o777);
  // The system's Python is one that every user can run.
  const python3 = existsSync('/usr/bin/python3') ? '/usr/bin/python3' : PYTHON;
  for (const [name, program] of Object.entries({ curl: pathOf('curl'), python3, ...programs })) {
    if (program.startsWith('#!')) writeFileSync(join(bin, name), program, { mode: 0o755 });
    else symlinkSync(program, join(bin, name));
  }
  const home = join(around, "Ada's $home");
  const folder = join(home, '.local/share/baton-install');

  function start(line: string, env: Record<string, string> = {}): TestProcess {
    const variables = Object.entries({ PATH: bin, HOME: home, ...env }).map((pair) => pair.join('='));
    // On standard input, as if it were typed.
    return new TestProcess('line', [...wrapper, 'env', '-i', ...variables, '/bin/sh'], {
      cwd: around,
      input: `${line}\n`,
    });
  }
  return {
    around,
    folder,
    start,
    async run(line: string, env?: Record<string, string>) {
      const shell = start(line, env);
      return { code: (await shell.exited).code, stdout: shell.stdout, stderr: shell.stderr };
    },
    /** What lies in the folder of the installation, with drafts. */
    installed: () => (existsSync(folder) ? readdirSync(folder).filter((name) => name !== '.lock') : []),
  };
}
