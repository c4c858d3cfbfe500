#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { codeOf, UserError } from '../../shared/runtime/errors.js';

/** Each has a file of its name in commands/. Only the one that was asked for is loaded. */
const COMMANDS: Record<string, Record<string, string>> = {
  'Run Baton:': {
    up: 'Start everything on this machine',
    serve: 'Start a control plane on your own Redis and store',
    worker: 'Run jobs on this machine, for a control plane elsewhere',
  },
};

async function buildProgram([first, second]: string[]): Promise<Command> {
  const { version, description } = JSON.parse(
    readFileSync(new URL('../../../package.json', import.meta.url), 'utf8'),
  );
  const program = new Command('baton').description(description).version(version).enablePositionalOptions();
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    for (const [name, summary] of Object.entries(commands)) {
      const command = program.command(name).description(summary).helpGroup(heading);
      command.showHelpAfterError(`See "baton ${name} --help".`);
      if (name === (first === 'help' ? second : first))
        (await import(`./commands/${name}.js`)).define(command);
    }
  }
  return program;
}

// A reader that has gone, as in "baton logs | head", or a closed terminal, is not a crash.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

try {
  await (await buildProgram(process.argv.slice(2))).parseAsync();
} catch (error) {
  // A system error, such as a folder that cannot be written, names its own cause.
  const speaksForItself = error instanceof UserError || (codeOf(error) && 'syscall' in (error as Error));
  console.error(speaksForItself ? `error: ${(error as Error).message}` : (error as Error).stack);
  process.exit(1);
}
