import type { Command } from 'commander';
import { Baton } from '../../shared/client/baton.js';
import { settingsOf } from './flags.js';
import { note } from './terminal.js';

const RETRY_SECONDS = 20;

/** The flags of every command that talks to the API. */
export function addApiFlags(command: Command): Command {
  return command
    .optionsGroup('Connection:')
    .option('--url <url>', "Baton's API (default: BATON_URL, or http://127.0.0.1:8080)")
    .option('--token <token>', 'your token (default: BATON_TOKEN)');
}

export function clientOf(command: Command): Baton {
  const { url, token } = settingsOf(command);
  // Someone at a prompt wants to hear at once that nothing is running.
  const patience = { firstContactSeconds: 0, retrySeconds: RETRY_SECONDS };
  return new Baton({
    url,
    token,
    ...patience,
    onOutage: (error) => note(`${error.message} Retrying...`, 'yellow'),
  });
}
