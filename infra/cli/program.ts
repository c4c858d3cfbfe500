import { createRequire } from 'node:module';
import { Command } from 'commander';
import { codeOf, Outage, UserError } from '../../shared/runtime/errors.js';
import { note } from './terminal.js';

/** Each has a file of its name in commands/. Only the one that was asked for is loaded. */
const COMMANDS: Record<string, Record<string, string>> = {
  'Run jobs:': {
    run: 'Submit a job, follow its log, and exit with its status',
    submit: 'Submit a job and print its id',
  },
  'Look after jobs:': {
    ls: 'List jobs, newest first',
    compare: "Show a group's runs side by side: their settings, metrics and results",
    status: 'Show a job: why it waits, its attempts, its last checkpoint',
    logs: "Print or follow a job's log",
    wait: 'Wait until jobs end',
    files: "List the files of a job's output",
    download: "Fetch a job's output, even while it runs",
    tensorboard: "Start TensorBoard on jobs' event files, and keep them in step",
    cancel: 'Stop jobs',
    retry: 'Queue failed or cancelled jobs again, from their checkpoints',
    purge: 'Delete ended jobs with their logs and checkpoints',
    review: 'List the jobs that await review, and read their requests and files',
    approve: 'Let jobs that await review run',
    reject: 'Keep jobs that await review off this worker',
  },
  'Look inside a running job:': {
    exec: "Run a command or a shell with the job's folder, variables and sandbox",
    stack: "Print the stacks of the job's Python processes",
    forward: "Bring one of the job's ports to this machine",
  },
  'Run Baton:': {
    up: 'Start everything on this machine',
    serve: 'Start a control plane on your own Redis and store',
    worker: 'Run jobs on this machine, for a control plane elsewhere',
    workers: 'List workers, or drain, pause, cordon or resume them',
    pools: 'Show the machines that Baton starts on demand, and why any fail to start',
    users: "Show each user's share and use, or set their limits",
    tokens: 'Create, list and revoke access tokens',
    du: 'Show what the store holds, by user, job and blob',
    gc: 'Delete the projects, datasets and models that no job names',
    doctor: 'Check the set-up, and say how to mend it',
  },
};

const FIRST_STEPS = `
First steps:
  baton up                 # in one terminal
  baton run train.py       # in another
  baton help run           # more on any command`;
const BROKEN_PIPE_STATUS = 141;

async function buildProgram([first, second]: string[]): Promise<Command> {
  const manifest = createRequire(import.meta.url)('../../../package.json');
  const program = new Command('baton').description(manifest.description).version(manifest.version);
  program.enablePositionalOptions().addHelpText('after', FIRST_STEPS);
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    for (const [name, summary] of Object.entries(commands)) {
      const command = program.command(name).description(summary).helpGroup(heading);
      command.showHelpAfterError(`See "baton ${name} --help".`);
      if (name === (first === 'help' ? second : first))
        (await import(`./commands/${name}.js`)).define(command);
    }
  }
  return program.helpCommand(first === 'help');
}

function explain(error: unknown): string {
  const { message, stack, cause, status } = error as Error & { status?: number };
  if (codeOf(cause) === 'ECONNREFUSED') return `${message} Start it with "baton up", or set BATON_URL.`;
  if (status === 401 && !message.includes('BATON_TOKEN')) return `${message} Set BATON_TOKEN to your token.`;
  // A system error, such as a folder that cannot be written, names its own cause.
  const speaksForItself =
    error instanceof UserError || error instanceof Outage || (codeOf(error) && 'syscall' in (error as Error));
  return speaksForItself ? message : (stack ?? String(error));
}

export async function runProgram(args: string[]): Promise<void> {
  // A reader that has gone, as in "baton logs | head", ends a command quietly. A service carries on.
  const isService = ['up', 'serve', 'worker'].includes(args[0] ?? '');
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error) => {
    if (isService) return;
    if (codeOf(error) !== 'EPIPE') note(`error: Cannot write the output: ${error.message}`, 'red');
    process.exit(codeOf(error) === 'EPIPE' ? BROKEN_PIPE_STATUS : 1);
  });

  try {
    await (await buildProgram(args)).parseAsync();
  } catch (error) {
    note(`error: ${explain(error)}`, 'red');
    process.exitCode = 1;
  }
  // A retry that is no longer wanted must not keep the command alive, but a slow pipe must get all its output.
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}
