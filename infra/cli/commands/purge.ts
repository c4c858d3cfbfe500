import type { Command } from 'commander';
import { addExamples } from '../flags.js';
import { defineJobAction } from '../job-actions.js';

export function define(command: Command): void {
  defineJobAction(command, 'Purged', (job) => job.purge());
  addExamples(command, 'baton purge k3f9', 'baton purge $(baton ls -q --state cancelled)');
}
