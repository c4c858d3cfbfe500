import type { Command } from 'commander';
import { addExamples } from '../flags.js';
import { defineJobAction } from '../job-actions.js';
import { findJobToReview } from '../job-lookup.js';

export function define(command: Command): void {
  defineJobAction(command, 'Rejected', (job) => job.reject(), findJobToReview);
  addExamples(command, 'baton reject k3f9');
}
