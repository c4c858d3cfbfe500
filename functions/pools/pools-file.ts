import type { PoolDefinition } from './definition.js';

/** The pools of BATON_POOLS_FILE, in its order. A bad file throws a UserError that names the line. */
export async function readPoolsFile(path: string): Promise<PoolDefinition[]> {
  // A control plane without pools never loads the YAML parser.
  const { poolsIn } = await import('./parse-pools.js');
  return poolsIn(path);
}
