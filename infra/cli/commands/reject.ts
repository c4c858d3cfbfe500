import type { Command } from 'commander';
import { addExamples } from '../flags.js';
import { defineJobAction } from '../job-actions.js';

export function define(command: Command): void {
  defineJobAction(command, 'Rejected', (job) => job.reject());
  addExamples(command, 'baton reject k3f9');
}
