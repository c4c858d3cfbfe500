import type { Command } from 'commander';
import { oneOf } from '../../../shared/config/value-kinds.js';
import { createLogger } from '../../../shared/runtime/logger.js';
import { addExamples, parsedAs, settingsOf } from '../flags.js';
import { startService } from '../signals.js';

export function define(command: Command): void {
  command
    .option(
      '--host <address>',
      'where to listen; beyond loopback needs BATON_ADMIN_TOKEN (default: 127.0.0.1)',
    )
    .option('--port <port>', 'the port, or 0 for any (default: 8080)')
    .option(
      '--only <part>',
      'run only the api or only the handlers',
      parsedAs('--only', oneOf('api', 'handlers')),
    )
    .action(async ({ only }: { only?: 'api' | 'handlers' }) => {
      const settings = settingsOf(command);
      const { service: plane, stopAsked } = await startService(async () => {
        const { startControlPlane } = await import('../../../functions/host/control-plane.js');
        return startControlPlane({ settings, only, log: createLogger('serve', settings) });
      });
      console.log(plane.url ? `Baton is ready at ${plane.url}` : "Baton's handlers are ready.");
      await stopAsked;
      await plane.close();
      process.exit(0);
    });
  addExamples(
    command,
    'BATON_REDIS_URL=redis://127.0.0.1:6379 BATON_STORE_URL=s3://bucket/baton baton serve',
  );
}
