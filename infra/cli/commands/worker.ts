import type { Command } from 'commander';
import { createLogger } from '../../../shared/runtime/logger.js';
import { addExamples, settingsOf } from '../flags.js';
import { addLeavingFlags, leavingRulesOf } from '../leaving-flags.js';
import { startService } from '../signals.js';
import { drainOnEverySigterm, exitAtDeadline, exitUnlessDoneInTime } from '../worker-exits.js';
import { addWorkerFlags, offerOf } from '../worker-flags.js';

export function define(command: Command): void {
  command
    .option('--id <name>', "the worker's name (default: from the host's name)")
    .option('--work-dir <folder>', 'where jobs run and their inputs are cached')
    .option('--join <url>', 'the API to join, in place of BATON_REDIS_URL and BATON_STORE_URL')
    .option('--token <token>', 'the token to join with (BATON_TOKEN keeps it out of "ps")');
  addLeavingFlags(addWorkerFlags(command)).action(async () => {
    const settings = settingsOf(command);
    const offer = offerOf(command);
    const flags = leavingRulesOf(command);
    const { service: worker, stopAsked } = await startService(async () => {
      const [{ startWorker }, { connectWorker }] = await Promise.all([
        import('../../../workers/agent/start-worker.js'),
        import('../../local/connect-worker.js'),
      ]);
      const log = createLogger('worker', settings);
      exitAtDeadline(flags, log);
      const connection = await exitUnlessDoneInTime(connectWorker(settings, log), flags, settings, log);
      const { terms } = connection;
      const leaving = { ...flags, unkeptMs: terms && terms.leave_after_seconds * 1000 };
      const starting = startWorker({ connection, settings, log, leaving, ...offer });
      const started = await exitUnlessDoneInTime(starting, leaving, settings, log);
      if (terms || flags.deadline || flags.cloud) drainOnEverySigterm(started.drain);
      return started;
    });
    void stopAsked.then(() => worker.drain());
    if (process.send) process.send('ready');
    else console.log(`Worker ${worker.id} is ready for jobs.`);
    await worker.finished;
    process.exit(0);
  });
  addExamples(
    command,
    'BATON_REDIS_URL=redis://head:6379 BATON_STORE_URL=s3://bucket/baton baton worker',
    'baton worker --join http://head:8080 --token TOKEN --gpus 0,1 --mount /data',
    "baton worker --join http://head:8080 --token TOKEN --available-when 'test ! -e ~/busy'",
    'baton worker --join http://head:8080 --token TOKEN --notice aws --exit-when-idle 600',
  );
}
