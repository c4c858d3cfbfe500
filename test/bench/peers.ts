import { fileURLToPath } from 'node:url';
import { tempFolder } from '../support/temp-folder.js';
import { PYTHON, report, run, spread } from './figures.js';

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

/** HyperQueue if the Python in HYPERQUEUE_PYTHON (or python3) has it, and Nomad if it is on PATH. */
export async function peers() {
  const python = process.env.HYPERQUEUE_PYTHON ?? PYTHON;
  const probes = { hyperqueue: [python, '-c', 'import hyperqueue'], nomad: ['sh', '-c', 'command -v nomad'] };
  for (const [peer, probe] of Object.entries(probes)) {
    if (
      !(await run(probe).then(
        () => true,
        () => false,
      ))
    ) {
      report(peer, 'not installed');
      continue;
    }
    const output = await run([...ONLY_LOOPBACK, python, SCRIPT, peer, PYTHON, tempFolder()]);
    const { latencies, rates } = JSON.parse(output.trim().split('\n').at(-1));
    report(`${peer}, submit to first line`, spread(latencies, 'ms'));
    report(`${peer}, 100 empty jobs on 2 slots`, spread(rates, 'a second'));
  }
}
