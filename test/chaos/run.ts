import { randomInt } from 'node:crypto';
import { Command, Option } from 'commander';
import { wholeNumber } from '../../shared/config/value-kinds.js';
import { canMakeNetworks } from '../support/networks.js';
import { counting } from './counting.js';
import { graph } from './graph.js';
import { mixed } from './mixed/mixed.js';
import { nodes, nodesApart } from './nodes.js';
import { runScenario } from './scenario.js';
import { Tally } from './tally.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

/** Each with its share of the time. */
const SHARES = { mixed: 6, counting: 1, graph: 1, nodes: 1, 'nodes-apart': 1 };

const command = new Command('npm run chaos --')
  .option('--seed <number>', 'fixes the jobs and the faults', (text) => wholeNumber(0)(text), randomInt(1e6))
  .option('--minutes <number>', 'how long faults go on, shared among the scenarios', Number, 5)
  .addOption(new Option('--only <scenario>', 'run just one').choices(Object.keys(SHARES)))
  .option('--no-frameworks', 'leave out the trainings, which install PyTorch')
  .parse();
const { seed, minutes, only, frameworks } = command.opts();
if (!(minutes > 0)) command.error('--minutes must be a number above 0');

const scenarios = { mixed: mixed({ frameworks }), counting, graph, nodes, 'nodes-apart': nodesApart };
const chosen = Object.entries(SHARES).filter(
  ([name]) => name === (only ?? name) && (name !== 'nodes-apart' || canMakeNetworks()),
);
const allShares = chosen.reduce((sum, [, share]) => sum + share, 0);
const [total, failed] = [new Tally(), [] as string[]];
for (const [name, share] of chosen) {
  const seconds = (minutes * 60 * share) / allShares;
  console.log(`${name}: seed ${seed}, ${seconds} s`);
  try {
    const tally = await runScenario(scenarios[name], seed, seconds);
    console.log(`${name}: passed, with ${tally.total('faults')} faults and ${tally.total('jobs')} jobs`);
    total.addAll(tally);
  } catch (error) {
    console.log(`${name}: FAILED`, error);
    failed.push(name);
  }
}
console.log(total.report());
console.log(failed.length > 0 ? `\nFAILED, and not counted above: ${failed.join(', ')}` : '\nAll passed.');
process.exit(failed.length > 0 ? 1 : 0);
