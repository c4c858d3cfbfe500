import { fileURLToPath } from 'node:url';
import { QUICK_PYTHON } from './python.js';
import { type ProcessOptions, TestProcess } from './test-process.js';

export const BATON_MAIN = fileURLToPath(new URL('../../dist/infra/cli/main.js', import.meta.url));
const PRECOMPILED_MAIN = fileURLToPath(new URL('precompiled/main.cjs', import.meta.url));

/**
 * Quick where that is safe. The lease is long, so that a loaded machine loses no worker; a killed one is
 * noticed by its closed connection. A test that freezes a worker sets a shorter lease itself.
 */
export const QUICK_SETTINGS = {
  BATON_HEARTBEAT_SECONDS: '0.25',
  BATON_MIN_LEASE_SECONDS: '20',
  BATON_SWEEP_SECONDS: '2',
  // Scripts can then see the test's own files.
  BATON_SANDBOX: 'none',
  BATON_PYTHON: process.env.BATON_PYTHON ?? QUICK_PYTHON,
};

/** For an elastic job that must get every worker. Dispatch passes over one that has missed three heartbeats. */
export const USUAL_HEARTBEAT = { BATON_HEARTBEAT_SECONDS: '1' };

/** This process's environment without the developer's own Baton and AWS settings. */
export function cleanEnv(): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(BATON_(?!TOOLS_DIR|PYTHON)|AWS_)/.test(name),
  );
  return { ...Object.fromEntries(kept), AWS_EC2_METADATA_DISABLED: 'true' };
}

export interface BatonOptions extends ProcessOptions {
  /** Put before the command, such as ['ip', 'netns', 'exec', 'node-a']. */
  wrapper?: string[];
  name?: string;
  /** The entry point of another build, such as a release's. Default: today's. */
  main?: string;
}

function mainFor([command]: string[]): string {
  return process.env.TEST_PRECOMPILED && (command === 'serve' || command === 'worker')
    ? PRECOMPILED_MAIN
    : BATON_MAIN;
}

/** Starts the built `baton` command. A variable set to undefined is left out. */
export function baton(
  args: string[],
  { wrapper = [], name, main = mainFor(args), env, ...options }: BatonOptions = {},
): TestProcess {
  return new TestProcess(name ?? `baton ${args[0]}`, [...wrapper, process.execPath, main, ...args], {
    ...options,
    env: { ...cleanEnv(), ...env },
  });
}

/** Runs it to its end. */
export async function runBaton(args: string[], options?: BatonOptions) {
  const child = baton(args, options);
  const { code } = await child.exited;
  return { code, stdout: child.stdout, stderr: child.stderr };
}
