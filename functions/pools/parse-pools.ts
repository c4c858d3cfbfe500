import { dirname, resolve } from 'node:path';
import { secondsAsMs, wholeNumber } from '../../shared/config/value-kinds.js';
import { suggestion } from '../../shared/runtime/suggestion.js';
import { readTypedFile } from '../../shared/typed-files/typed-file.js';
import { YamlFile } from '../../shared/typed-files/yaml-file.js';
import type { PoolDefinition } from './definition.js';
import { OFFER_KEYS, offerIn } from './file/offers.js';
import { scriptFault } from './file/script-check.js';
import { quoted, Section, unknownKey } from './file/section.js';

const POOL_KEYS = [
  'name',
  'offers',
  'join_url',
  'min',
  'max',
  'idle_seconds',
  'command_timeout_seconds',
  'join_timeout_seconds',
  'lost_seconds',
  'start',
  'stop',
  'list',
  'env',
] as const;
type PoolSection = Section<(typeof POOL_KEYS)[number]>;

const MOST_MACHINES = 1000;
const SET_BY_BATON = ['BATON_POOL', 'BATON_JOIN_URL', 'BATON_TOKEN', 'BATON_WORKER_ID'];
const HOW_TO_LIST = 'list the pools under "pools:", each starting with "- name:"';

function isAmong(keys: readonly string[], key: string): boolean {
  return keys.includes(key);
}

function poolName(text: string): string {
  if (!/^[A-Za-z\d][\w-]{0,31}$/.test(text))
    throw new Error('up to 32 letters, digits, dashes and underscores, starting with a letter or digit');
  return text;
}

function joinUrl(text: string): string {
  if (!/^https?:\/\/[^\s/?#$][^\s?#$]*$/i.test(text) || !URL.canParse(text))
    throw new Error('an http or https URL, such as https://head.example.org');
  return text.replace(/\/+$/, '');
}

function shellCommand(text: string): string {
  if (text === '' || text.includes('\0')) throw new Error('a shell command');
  return text;
}

function variableFault(name: string, value: string): string | undefined {
  if (!/^[A-Za-z_]\w*$/.test(name)) return 'is no variable name: use letters, digits and underscores';
  if (SET_BY_BATON.includes(name)) return 'is set by Baton';
  return value.includes('\0') ? 'has a NUL character in its value' : undefined;
}

function definitionOf(pool: PoolSection, folder: string): PoolDefinition {
  const command = (key: 'start' | 'stop' | 'list', purpose: string): string => {
    const text = pool.required(key, shellCommand, `a shell command that ${purpose}`);
    const fault = scriptFault(text, folder);
    if (fault) throw pool.fault(key, `${key}: ${fault}`);
    return text;
  };
  const machines = wholeNumber(0, MOST_MACHINES);
  const definition = {
    name: pool.required('name', poolName, "a short word that begins its workers' ids"),
    offers: offerIn(pool.file, pool.nodeOf('offers'), POOL_KEYS),
    joinUrl: pool.required('join_url', joinUrl, 'the URL at which its machines reach the head'),
    min: pool.optional('min', machines) ?? 0,
    max: pool.required('max', machines, 'the most machines that it may have at once'),
    idleMs: pool.optional('idle_seconds', secondsAsMs(0)) ?? 300_000,
    commandTimeoutMs: pool.optional('command_timeout_seconds', secondsAsMs()) ?? 120_000,
    joinTimeoutMs: pool.optional('join_timeout_seconds', secondsAsMs()) ?? 900_000,
    lostMs: pool.optional('lost_seconds', secondsAsMs()) ?? 600_000,
    start: command('start', 'starts a machine'),
    stop: command('stop', 'stops the machine of BATON_WORKER_ID'),
    list: command('list', 'prints the worker id of each machine that exists'),
    folder,
    env: pool.pairs('env', variableFault),
  };
  const { min, max } = definition;
  if (min > max) throw pool.fault('min', `min (${min}) is above max (${max})`);
  return definition;
}

/** Any other key at the top may only hold an anchor, for what pools have in common. */
function poolNodes(file: YamlFile): unknown[] {
  if (file.isList(file.root)) return file.items(file.root);
  const top = file.isMapping(file.root) ? file.entries(file.root, 'a pools file') : [];
  const stray = top.find(
    ({ key, value }) => key !== 'pools' && !key.startsWith('x-') && !file.hasAnchor(value),
  );
  if (stray) {
    const advice = isAmong(POOL_KEYS, stray.key)
      ? ` It belongs to a pool: ${HOW_TO_LIST}.`
      : suggestion(stray.key, ['pools']);
    throw unknownKey(file, stray, 'a pools file', advice);
  }
  const pools = top.find(({ key }) => key === 'pools');
  if (!pools) throw file.fault(file.root, `it describes no pool; ${HOW_TO_LIST}`);
  if (file.isEmpty(pools.value)) return [];
  const isList = file.isList(pools.value);
  const isOne =
    file.isMapping(pools.value) && file.entries(pools.value, 'pools').some(({ key }) => key === 'name');
  if (!isList && !isOne) throw file.fault(pools.keyNode, HOW_TO_LIST);
  return file.items(pools.value);
}

export function poolsIn(path: string): PoolDefinition[] {
  const file = new YamlFile(path, readTypedFile(resolve(path), `the pools file ${path}`), HOW_TO_LIST);
  const names = new Set<string>();
  return poolNodes(file).map((node) => {
    const pool: PoolSection = new Section(file, node, {
      called: 'a pool',
      keys: POOL_KEYS,
      misplaced: (key) => (isAmong(OFFER_KEYS, key) ? ' It belongs under "offers".' : undefined),
    });
    const definition = definitionOf(pool, dirname(resolve(path)));
    if (names.has(definition.name))
      throw pool.fault('name', `an earlier pool is also named ${quoted(definition.name)}`);
    names.add(definition.name);
    return definition;
  });
}
