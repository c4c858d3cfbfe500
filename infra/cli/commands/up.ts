import type { Command } from 'commander';
import type { Settings } from '../../../shared/config/settings.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { createLogger } from '../../../shared/runtime/logger.js';
import { shellWord } from '../../../shared/runtime/shell-quoting.js';
import { plural } from '../../../shared/runtime/units.js';
import type { Stack, StackAddress } from '../../local/stack.js';
import { addExamples, settingsOf } from '../flags.js';
import { installLine } from '../install-line.js';
import { startService } from '../signals.js';
import { addWorkerFlags, offerOf } from '../worker-flags.js';

async function installLines(url: string, token: string): Promise<string[]> {
  try {
    const { installScript } = await import('../../../functions/install/script.js');
    const line = installLine(url, token, await installScript());
    const authority = url.startsWith('https:') ? ' (for a private authority, set SSL_CERT_FILE first)' : '';
    return [`On a Linux machine without Baton, this line installs it and joins${authority}:`, '', line];
  } catch (error) {
    return [`Other machines cannot install Baton from this one: ${messageOf(error)}`];
  }
}

async function accessLines({ publicUrl, joinToken, adminTokenFile }: Stack): Promise<string[]> {
  if (!joinToken) return [];
  const lines = [`  Add a machine  baton worker --join ${shellWord(publicUrl)} --token ${joinToken}`];
  if (adminTokenFile) lines.push(`  Admin token    export BATON_TOKEN="$(cat ${shellWord(adminTokenFile)})"`);
  lines.push('', ...(await installLines(publicUrl, joinToken)));
  if (publicUrl.startsWith('http:'))
    lines.push(
      '',
      'Traffic is not encrypted. Beyond a trusted network, set BATON_TLS_CERT_FILE and BATON_TLS_KEY_FILE.',
    );
  return lines;
}

async function bannerOf(stack: Stack, settings: Settings): Promise<string> {
  const { url, publicUrl, dataDir, workers } = stack;
  const urlFlag = url === 'http://127.0.0.1:8080' ? '' : ` --url ${url}`;
  const lines = [
    `Baton is ready at ${url} with ${plural(workers.length, 'worker')}.`,
    '',
    `  Run a script   baton run${urlFlag} train.py`,
    `  Dashboard      ${publicUrl}/`,
    `  Data           ${dataDir}`,
    ...(await accessLines(stack)),
    '',
    'Ctrl-C saves the running jobs and stops. They resume at the next "baton up".',
  ];
  if (settings.redisUrl || settings.storeUrl) {
    lines.push(
      '"baton up" has its own Redis and store. To use BATON_REDIS_URL and BATON_STORE_URL, run "baton serve".',
    );
  }
  return `\n${lines.join('\n')}\n`;
}

export function define(command: Command): void {
  command
    .option('--data-dir <folder>', 'where jobs and checkpoints are kept (default: ~/.local/share/baton)')
    .option('--host <address>', 'where to listen; 0.0.0.0 lets other machines join (default: 127.0.0.1)')
    .option('--port <port>', 'the port, or 0 for any (default: 8080)')
    .option('--workers <n>', 'how many workers to start; they divide the GPUs (default: 1)');
  addWorkerFlags(command).action(async () => {
    const settings = settingsOf(command);
    const offer = offerOf(command);
    const { service: stack, stopAsked } = await startService(async () => {
      const { startStack } = await import('../../local/stack.js');
      return startStack({ settings, offer, log: createLogger('up', settings), announce: console.error });
    });
    process.send?.({ url: stack.url, workers: stack.workers } satisfies StackAddress);
    console.log(await bannerOf(stack, settings));
    await stopAsked;
    console.log('\nStopping: workers are saving their jobs. Ctrl-C again stops at once.');
    await stack.stop();
    console.log('Baton has stopped.');
    if (settings.poolsFile)
      console.log(
        'Any machines that its pools have started run on, until they have no job and no unsaved output.',
      );
    process.exit(0);
  });
  addExamples(
    command,
    'baton up',
    'baton up --host 0.0.0.0',
    'baton up --workers 2 --data-dir /scratch/baton --mount /data',
  );
}
