import { type Command, Option } from 'commander';
import type { Channel } from '../../../shared/channel/channel.js';
import { ChannelBroken } from '../../../shared/channel/frames.js';
import { deliver } from '../../../shared/channel/streams.js';
import { openChannel, readAll, type UncheckedMessage } from '../../../shared/client/open-channel.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { MIB } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, nodeOption } from '../flags.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { attachTerminal, describeTerminal } from '../raw-terminal.js';
import { note, printJson } from '../terminal.js';

interface Flags {
  tty?: boolean;
  stdin: boolean;
  node?: number;
  json?: boolean;
}

// As ssh has it.
const BROKEN_STATUS = 255;
const MOST_JSON_BYTES = 16 * MIB;

function sendInput(channel: Channel, { stdin }: Flags): void {
  channel.sendFrom(stdin ? process.stdin : []).then(
    () => channel.end(),
    (error) => channel.destroy(`its input cannot be read: ${messageOf(error)}`),
  );
}

function statusOf(exit: UncheckedMessage | undefined): number {
  const status = exit?.status;
  if (typeof status === 'number' && status === (status & 0xff)) return status;
  throw new ChannelBroken("the worker did not give the command's status");
}

async function exec(command: Command, typed: string, words: string[], flags: Flags): Promise<void> {
  const baton = clientOf(command);
  const job = await findJob(baton, typed, 'change');
  const hasTerminal = flags.tty ?? (words.length === 0 && Boolean(process.stdin.isTTY) && !flags.json);
  const terminal = hasTerminal ? describeTerminal() : undefined;
  let exit: UncheckedMessage | undefined;
  // A signal needs no handler: when this process ends, so does the channel, and the worker kills the command.
  const { channel } = await openChannel(
    baton.connection,
    { jobId: job.id, node: flags.node },
    { kind: 'exec', command: words, terminal },
    (message) => {
      if (message.kind === 'exit') exit = message;
    },
  );
  const detach = hasTerminal && flags.stdin ? attachTerminal(channel) : undefined;
  sendInput(channel, flags);
  if (flags.json) {
    const { data: stdout, errors: stderr } = await readAll(channel, MOST_JSON_BYTES).finally(detach);
    printJson({ job_id: job.id, exit_code: statusOf(exit), stdout, stderr });
  } else {
    await deliver(channel, (lane) => (lane === 'data' ? process.stdout : process.stderr)).finally(detach);
  }
  process.exitCode = statusOf(exit);
  if (exit?.script_ended && process.exitCode !== 0)
    note("The job's script has ended, and the command with it.", 'yellow');
}

export function define(command: Command): void {
  command
    .usage('[options] <job> [-- command...]')
    .showHelpAfterError('Put "--" before the command. See "baton exec --help".')
    .argument('<job>', JOB_ARGUMENT)
    .argument('[command...]', 'a program and its arguments, after "--" (default: a shell)')
    .option('-t, --tty', 'give the command a terminal (default: only a shell gets one)')
    .option('-T, --no-tty', 'give it no terminal')
    .option('-n, --no-stdin', 'send it no input')
    // People who know docker and kubectl type -it.
    .addOption(new Option('-i').hideHelp())
    .addOption(nodeOption())
    .option('--json', 'print its status and output as JSON, once it has ended');
  addApiFlags(command).action((typed: string, words: string[], flags: Flags) =>
    exec(command, typed, words, flags).catch((error) => {
      if (!(error instanceof ChannelBroken)) throw error;
      note(`error: ${error.message}`, 'red');
      process.exitCode = BROKEN_STATUS;
    }),
  );
  addExamples(
    command,
    'baton exec k3f9',
    'baton exec k3f9 -- nvidia-smi',
    'baton exec --node 1 k3f9 -- nvidia-smi',
    'baton exec -t k3f9 -- top',
    'tar c configs | baton exec k3f9 -- tar x',
  );
}
