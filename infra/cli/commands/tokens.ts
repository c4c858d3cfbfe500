import { type Command, Option } from 'commander';
import type { Connection } from '../../../shared/client/connection.js';
import { textOf } from '../../../shared/client/exchange.js';
import type { Session } from '../../../shared/contracts/access.js';
import { isWorkerRole, ROLES, type Role } from '../../../shared/contracts/states.js';
import { messageOf, UserError } from '../../../shared/runtime/errors.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { installLine } from '../install-line.js';
import { ago } from '../job-display.js';
import { printTable } from '../table.js';
import { note, print, printJson } from '../terminal.js';

interface Token {
  token_id: string;
  name: string;
  role: Role;
  created_at?: string;
}

interface Flags {
  json?: boolean;
}

function subcommand(parent: Command, usage: string, description: string, isDefault = false): Command {
  return parent.command(usage, { isDefault }).description(description).option('--json', 'print JSON');
}

async function installLineOf(connection: Connection, token: string): Promise<string> {
  const script = await connection.retrying(async () => textOf(await connection.open('GET', '/install.sh')));
  return installLine(connection.url, token, script);
}

async function noteInstallLine(connection: Connection, token: string): Promise<void> {
  try {
    const line = await installLineOf(connection, token);
    note(`On a Linux machine that reaches ${connection.url}, this line installs Baton and joins:\n${line}`);
  } catch (error) {
    // The token was made all the same.
    note(`This head gives no line that installs Baton: ${messageOf(error)}`);
  }
}

export function define(command: Command): void {
  const create = subcommand(command, 'create <name>', 'Make a token, and show it this once').addOption(
    new Option('--role <role>', 'what it may do').choices(ROLES).default('user'),
  );
  addApiFlags(create).action(async (name: string, { role, json }: Flags & { role: Role }) => {
    const { connection } = clientOf(create);
    const made = await connection.call<Token & { token: string }>('POST', '/tokens', {
      json: { name, role },
    });
    if (json) return printJson(made);
    note(`The ${role} token for ${name}. Use it as BATON_TOKEN; it is not shown again.`);
    print(made.token);
    if (isWorkerRole(role)) await noteInstallLine(connection, made.token);
  });

  const line = subcommand(
    command,
    'line',
    "Print the line that installs Baton and joins with a worker's token",
  );
  addApiFlags(line).action(async ({ json }: Flags) => {
    const { connection } = clientOf(line);
    const { role } = await connection.call<Session>('GET', '/session');
    const { token } = connection.settings;
    if (!token || !isWorkerRole(role)) {
      throw new UserError(
        "The line holds the token, so give a worker's or a guest's with --token. " +
          'To make one: baton tokens create NAME --role worker',
      );
    }
    const text = await installLineOf(connection, token);
    if (json) printJson({ line: text });
    else print(text);
  });

  const list = subcommand(command, 'ls', 'List the tokens', true);
  addApiFlags(list).action(async ({ json }: Flags) => {
    const { tokens } = await clientOf(list).connection.call<{ tokens: Token[] }>('GET', '/tokens');
    if (json) return printJson({ tokens });
    if (tokens.length === 0) return note('No tokens yet. Try: baton tokens create NAME');
    const rows = tokens.map(({ token_id, name, role, created_at }) => [
      token_id,
      name,
      role,
      created_at ? ago(created_at) : null,
    ]);
    printTable(['ID', 'NAME', 'ROLE', 'CREATED'], rows);
  });

  const revoke = subcommand(command, 'revoke <id-or-name>', 'End a token at once');
  addApiFlags(revoke).action(async (which: string, { json }: Flags) => {
    await clientOf(revoke).connection.call('DELETE', `/tokens/${encodeURIComponent(which)}`, {
      alreadyDone: 404,
    });
    if (json) printJson({ revoked: which });
    else print(`Revoked ${which}`);
  });

  addExamples(
    command,
    'baton tokens create laptop',
    'baton tokens create gpu-3 --role worker',
    'baton tokens create friend --role guest',
    'baton tokens line --token WORKERS_TOKEN',
    'baton tokens revoke laptop',
  );
}
