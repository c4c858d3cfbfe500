import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse, stringify } from 'yaml';
import { PoolList } from '../../shared/contracts/pool.js';
import { cleanEnv } from './baton.js';
import { startCluster } from './cluster.js';
import { HEAD_ADDRESS, type Network } from './networks.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { until } from './until.js';

type Kind = 'slurm' | 'ec2';

const folderOf = (kind: Kind) => fileURLToPath(new URL(`../../infra/deploy/${kind}`, import.meta.url));

/** Runs a command in the folder of a ready pool, as the head would. */
export async function runPoolCommand(kind: Kind, command: string, env: NodeJS.ProcessEnv) {
  const child = new TestProcess(command, ['sh', '-c', command], {
    cwd: folderOf(kind),
    env: { ...cleanEnv(), ...env },
  });
  const { code } = await child.exited;
  return { code, stdout: child.stdout, stderr: child.stderr };
}

export interface PoolEdits {
  /** Added to the end of its `start`. */
  flags?: string;
  env: Record<string, string>;
  /** Replace the file's own. */
  fields?: object;
  /** Of the head. */
  settings?: NodeJS.ProcessEnv;
}

/** A head that uses a copy of a ready pool, edited as its user would. Machines reach it from `network`. */
export async function startHeadWith(
  kind: Kind,
  network: Network,
  { flags = '', env, fields, settings }: PoolEdits,
) {
  const cluster = await startCluster({ joined: true, serves: 0, workers: 0, env: settings });
  const port = cluster.join?.port as number;
  const folder = tempFolder();
  cpSync(folderOf(kind), folder, { recursive: true });
  const file = join(folder, 'pools.yaml');
  const [shipped] = parse(readFileSync(file, 'utf8')).pools;
  const edited = {
    ...shipped,
    join_url: `http://${HEAD_ADDRESS}:${port}`,
    start: `${shipped.start} ${flags}`,
    env: { ...shipped.env, no_proxy: '*', NODE_EXTRA_CA_CERTS: '', ...env },
    ...fields,
  };
  writeFileSync(file, stringify({ pools: [edited] }));
  await Promise.all([network.offerOnHead(port), cluster.startServe({ env: { BATON_POOLS_FILE: file } })]);

  const pool = async () => {
    const [only] = PoolList.parse(await cluster.json('GET', '/pools')).pools;
    if (!only) throw new Error('The head has no pool');
    return only;
  };
  const untilNoMachines = () => until(async () => (await pool()).machines.length === 0, 'an empty pool');
  return Object.assign(cluster, { pool, untilNoMachines });
}
