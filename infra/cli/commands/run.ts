import type { Command } from 'commander';
import { addApiFlags } from '../api-access.js';
import { addExamples } from '../flags.js';
import { addJobFlags } from '../requests/job-flags.js';
import { planOf, printPlan } from '../requests/plan.js';
import { type RunFlags, runLocally, runOnServer } from '../run/run-jobs.js';
import { isResumeTest, prepareResumeTest } from '../run/test-resume.js';

export function define(command: Command): void {
  addJobFlags(command)
    .optionsGroup('Options:')
    .option('--local', 'run on this machine, with no server')
    .option('-o, --output <folder>', 'download the output there at the end (with --local: baton-output/ID)')
    .option('--json', 'print JSON at the end, and the log to stderr');
  addApiFlags(command).action(async (_, flags: RunFlags & { dryRun?: boolean; local?: boolean }) => {
    const plan = await planOf(command);
    if (isResumeTest(plan)) prepareResumeTest(plan);
    if (flags.dryRun) return printPlan(plan, flags.json);
    process.exitCode = await (flags.local ? runLocally(plan, flags) : runOnServer(command, plan, flags));
  });
  addExamples(
    command,
    'baton run train.py',
    'baton run train.py --gpus 1 -o weights -- --epochs 3',
    'baton run . -- python -m mypackage.train',
    'baton run . --auto-resume -- python train.py',
    'baton run --local --test-resume train.py',
  );
}
