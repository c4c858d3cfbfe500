import type { Launch } from './find-launches.js';

/** The options that say which nodes meet, and where. */
const OF_RENDEZVOUS = [
  'standalone',
  'nnodes',
  'node-rank',
  'master-addr',
  'rdzv-backend',
  'rdzv-endpoint',
] as const;
/** Every other option takes a value. */
const SWITCHES = ['standalone', 'module', 'no-python', 'run-path', 'virtual-local-rank', 'use-env', 'help'];

export interface Option {
  value: string;
  /** As the user wrote it. */
  typed: string;
}

export type Options = Partial<Record<(typeof OF_RENDEZVOUS)[number], Option>>;

/** Like argparse, this takes underscores for dashes, and the start of a name for the name. */
function nameAmong<Name extends string>(names: readonly Name[], flag: string): Name | undefined {
  const start = /^--(.+)/.exec(flag)?.[1]?.replaceAll('_', '-');
  const matches = names.filter((name) => start && name.startsWith(start));
  return matches.length === 1 ? matches[0] : undefined;
}

/** torchrun's own options, which end at the script's name. A flag beats its `PET_` variable, and the last one counts. */
export function optionsOf({ assignments, words }: Launch): Options {
  const options: Options = {};
  for (const typed of assignments) {
    const [, variable, value = ''] = /^PET_(\w+)=(.*)/s.exec(typed) ?? [];
    const name = OF_RENDEZVOUS.find((each) => each.toUpperCase().replace('-', '_') === variable);
    if (name) options[name] = name === 'standalone' && !Number(value) ? undefined : { value, typed };
  }
  for (let at = 0; /^-(?!-$)./.test(words[at] ?? ''); at++) {
    const word = words[at] as string;
    const [, flag = word, attached] = /^(--[^=]+)=(.*)/s.exec(word) ?? [];
    const takesNext =
      attached === undefined &&
      /^--|^-m?[rt]$/.test(flag) &&
      !nameAmong(SWITCHES, flag) &&
      !words[at + 1]?.startsWith('--');
    const value = takesNext ? (words[++at] ?? '') : (attached ?? '');
    const name = nameAmong(OF_RENDEZVOUS, flag);
    if (name) options[name] = { value, typed: takesNext ? `${word} ${value}` : word };
  }
  return options;
}
