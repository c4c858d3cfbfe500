import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { UserError } from '../../shared/runtime/errors.js';
import { parseOwnAddress } from '../../workers/agent/own-address.js';
import type { WorkerOffer } from '../local/local-workers.js';
import { pairsOf, parsedAs, repeated } from './flags.js';

interface WorkerFlags {
  address?: string;
  gpus?: number[];
  shareGpus?: boolean;
  label?: string[];
  mount?: string[];
  hide?: string[];
  requireApproval?: boolean;
  availableWhen?: string;
}

function gpuIndexes(text: string): number[] {
  if (text === '' || text === 'none') return [];
  if (!/^\d+(\s*,\s*\d+)*$/.test(text)) throw new Error('GPU numbers such as 0,1, or none');
  return [...new Set(text.split(',').map(Number))];
}

function shellCommand(text: string): string {
  if (!text.trim()) throw new Error('a shell command that exits with 0 while the worker may work');
  return text;
}

/** The flags that `worker` and `up` share. */
export function addWorkerFlags(command: Command): Command {
  return command
    .option('--slots <n>', 'jobs that a worker runs at once (default: one per GPU, or 1)')
    .option(
      '--gpus <list>',
      'the GPUs to use, such as 0,1 or none (default: all)',
      parsedAs('--gpus', gpuIndexes),
    )
    .option('--share-gpus', 'offer the GPUs even while other programs use them')
    .option('--label <key=value>', 'a label that jobs can ask for (repeatable)', repeated)
    .option('--mount <path>', 'a folder or file that jobs may read (repeatable)', repeated)
    .option('--hide <path>', 'a folder that the sandbox keeps from jobs (repeatable)', repeated)
    .option('--require-approval', 'hold each job until someone runs "baton approve"')
    .option(
      '--available-when <command>',
      'work only while this shell command exits with 0',
      parsedAs('--available-when', shellCommand),
    )
    .option(
      '--address <ip>',
      'where the other nodes of a job reach it (default: its address on the way to the head)',
      parsedAs('--address', parseOwnAddress),
    )
    .option('--sandbox <kind>', 'auto, bwrap or none (default: auto)');
}

export function offerOf(command: Command): WorkerOffer {
  const {
    address,
    gpus,
    shareGpus,
    label,
    mount = [],
    hide = [],
    requireApproval = false,
    availableWhen,
  } = command.opts<WorkerFlags>();
  const missing = mount.find((path) => !existsSync(path));
  if (missing !== undefined)
    throw new UserError(`--mount names ${JSON.stringify(missing)}, which does not exist.`);
  return {
    address,
    gpus,
    shareGpus,
    labels: pairsOf('--label', label),
    mounts: mount.map((path) => resolve(path)),
    hiddenPaths: hide.map((path) => resolve(path)),
    requireApproval,
    availableWhen,
  };
}
