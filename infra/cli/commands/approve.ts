import type { Command } from 'commander';
import { addExamples } from '../flags.js';
import { defineJobAction } from '../job-actions.js';
import { findJobToReview } from '../job-lookup.js';

export function define(command: Command): void {
  defineJobAction(command, 'Approved', (job) => job.approve(), findJobToReview);
  addExamples(
    command,
    'baton review',
    'baton review k3f9',
    'baton approve k3f9 --url https://head.example.org   # BATON_TOKEN may be the token of its worker',
  );
}
