import type { Command } from 'commander';
import { addExamples } from '../flags.js';
import { defineJobAction } from '../job-actions.js';

export function define(command: Command): void {
  defineJobAction(command, 'Approved', (job) => job.approve());
  addExamples(
    command,
    'baton ls --state pending_review',
    'baton status k3f9 --request',
    'baton approve k3f9',
  );
}
