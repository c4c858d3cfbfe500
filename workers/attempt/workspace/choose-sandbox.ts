import type { Settings } from '../../../shared/config/settings.js';
import { messageOf, UserError } from '../../../shared/runtime/errors.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import { askProgram, findProgram } from '../../process/programs.js';
import { sandboxPrefix, viewArguments } from '../../process/sandbox.js';

async function workingBubblewrap(env: NodeJS.ProcessEnv): Promise<string> {
  if (process.platform !== 'linux') throw new Error('bubblewrap needs Linux');
  const bwrap = await findProgram('bwrap', env);
  if (!bwrap) throw new Error('bwrap is not on PATH (install the bubblewrap package)');
  const prefix = sandboxPrefix(bwrap, await viewArguments({ visible: [], hidden: [] }), []);
  await askProgram([...prefix, '/bin/sh', '-c', ':'], { env: {}, timeoutMs: 30_000 }).catch((error) => {
    throw new Error(`bubblewrap does not work here (${messageOf(error)})`);
  });
  return bwrap;
}

/** The bubblewrap program that jobs run in, or null for none. */
export async function chooseSandbox(
  wanted: Settings['sandbox'],
  env: NodeJS.ProcessEnv,
  log: Logger,
): Promise<string | null> {
  let why = '--sandbox is none';
  try {
    if (wanted !== 'none') return await workingBubblewrap(env);
  } catch (error) {
    why = messageOf(error);
    if (wanted === 'bwrap') throw new UserError(`--sandbox bwrap cannot be used: ${why}.`);
  }
  log.warn(
    `No sandbox: ${why}. A job can do all that this worker's user can, including reading its credentials, ` +
      'and its paths change when it moves.',
  );
  return null;
}
