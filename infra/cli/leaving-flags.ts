import type { Command } from 'commander';
import { oneOf, secondsAsMs } from '../../shared/config/value-kinds.js';
import { CLOUD_NAMES, type CloudName } from '../../workers/leaving/clouds/cloud-names.js';
import { parseDeadline } from '../../workers/leaving/deadline.js';
import type { LeavingRules } from '../../workers/leaving/leaving-rules.js';
import { parsedAs } from './flags.js';

export function addLeavingFlags(command: Command): Command {
  return command
    .option(
      '--deadline <time>',
      'hand the jobs off and exit before this time: an ISO time, Unix seconds, or a duration such as 4h',
      parsedAs('--deadline', parseDeadline),
    )
    .option(
      '--notice <cloud>',
      'aws, gcp or azure: drain when that cloud warns that it will take this machine away',
      parsedAs('--notice', oneOf(...CLOUD_NAMES)),
    )
    .option(
      '--exit-when-idle <seconds>',
      'leave after so long without a job',
      parsedAs('--exit-when-idle', secondsAsMs(0.001, 1e9)),
    );
}

export function leavingRulesOf(command: Command): LeavingRules {
  const flags = command.opts<{ deadline?: number; notice?: CloudName; exitWhenIdle?: number }>();
  return { deadline: flags.deadline, cloud: flags.notice, idleMs: flags.exitWhenIdle };
}
