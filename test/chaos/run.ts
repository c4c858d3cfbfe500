import { randomInt } from 'node:crypto';
import { Command, Option } from 'commander';
import { wholeNumber } from '../../shared/config/value-kinds.js';
import { canMakeNetworks } from '../support/networks.js';
import { counting } from './counting.js';
import { graph } from './graph.js';
import { nodes, nodesApart } from './nodes.js';
import { runScenario } from './scenario.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const SCENARIOS = { counting, graph, nodes, 'nodes-apart': nodesApart };

const command = new Command('npm run chaos --')
  .option('--seed <number>', 'fixes the jobs and the faults', (text) => wholeNumber(0)(text), randomInt(1e6))
  .option('--minutes <number>', 'how long faults go on, shared among the scenarios', Number, 2)
  .addOption(new Option('--only <scenario>', 'run just one').choices(Object.keys(SCENARIOS)))
  .parse();
const { seed, minutes, only } = command.opts<{ seed: number; minutes: number; only?: string }>();
if (!(minutes > 0)) command.error('--minutes must be a number above 0');

const chosen = Object.entries(SCENARIOS).filter(
  ([name, { isApart }]) => name === (only ?? name) && (!isApart || canMakeNetworks()),
);
for (const [name, scenario] of chosen) {
  const seconds = (minutes * 60) / chosen.length;
  console.log(`${name}: seed ${seed}, ${seconds} s`);
  console.log(`${name}: passed`, JSON.stringify(await runScenario(scenario, seed, seconds)));
}
process.exit(0);
