import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { tempFolder } from '../support/temp-folder.js';
import { PYTHON, repeat, report, run, spread } from './figures.js';

const SCRIPT = fileURLToPath(new URL('peers.py', import.meta.url));
const ONLY_LOOPBACK = [
  'unshare',
  '--net',
  ...(process.getuid() === 0 ? [] : ['--map-root-user']),
  'sh',
  '-c',
  'ip link set lo up && exec "$@"',
  'sh',
];

const HYPERQUEUE_PYTHON = process.env.HYPERQUEUE_PYTHON ?? PYTHON;
const PEERS = {
  // From a small Python parent, since a fork of this process would cost as much as the job.
  direct: { probe: ['true'], python: [PYTHON] },
  hyperqueue: {
    probe: [HYPERQUEUE_PYTHON, '-c', 'import hyperqueue'],
    python: [...ONLY_LOOPBACK, HYPERQUEUE_PYTHON],
  },
  nomad: { probe: ['sh', '-c', 'command -v nomad'], python: [...ONLY_LOOPBACK, PYTHON] },
};

/** Runs so many empty jobs on 2 slots. Gives the milliseconds from the first submission to the last one's first line. */
export type Peer = (jobs: number) => Promise<number>;

/** `measure` gets no peer if it is not installed. */
export async function withPeer<T>(
  name: keyof typeof PEERS,
  measure: (peer?: Peer) => Promise<T>,
): Promise<T> {
  const { probe, python } = PEERS[name];
  if ((await run(probe).catch(() => null)) === null) return measure();
  const [program, ...args] = [...python, SCRIPT, name, PYTHON, tempFolder()];
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const peer: Peer = async (jobs) => {
    child.stdin.write(`${jobs}\n`);
    for (let line = await lines.next(); !line.done; line = await lines.next())
      if (line.value.startsWith('took ')) return Number(line.value.slice('took '.length));
    throw new Error(`${name} has ended`);
  };
  try {
    await peer(1);
    return await measure(peer);
  } finally {
    child.stdin.end();
    await closed;
  }
}

/** Nomad, if it is on PATH. `latency` and `throughput` measure HyperQueue. */
export function peers() {
  return withPeer('nomad', async (nomad) => {
    if (!nomad) return report('Nomad', 'not installed');
    report('Nomad, submit to first line', spread(await repeat(9, () => nomad(1)), 'ms'));
    report('Nomad, 100 empty jobs on 2 slots', spread([1e5 / (await nomad(100))], 'a second'));
  });
}
