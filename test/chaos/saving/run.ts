import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import { runSaving } from './run-saving.js';

const { seed, faults } = new Command('npm run chaos:saving --')
  .option(
    '--seed <number>',
    'fixes the scripts and the faults',
    (text) => wholeNumber(0)(text),
    randomInt(1e6),
  )
  .option('--faults <number>', 'how many attempts to cut off', (text) => wholeNumber(1)(text), 200)
  .parse()
  .opts<{ seed: number; faults: number }>();

console.log(`seed ${seed}`);
let shown = 0;
const { complaints } = await runSaving({ seed, faults, scriptsAtOnce: 16 }, ({ complaints, ...counts }) => {
  for (const complaint of complaints.slice(shown)) console.log(complaint);
  shown = complaints.length;
  console.log(JSON.stringify(counts));
});
process.exit(complaints.length > 0 ? 1 : 0);
