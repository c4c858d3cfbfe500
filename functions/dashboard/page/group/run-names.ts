import type { Run } from '../../../../shared/contracts/comparison.js';
import { type RunColumn, shownValue } from '../../../../shared/contracts/run-columns.js';
import { sharedWords } from '../parts/shared-words.js';

const ID_LENGTH = 6;

export interface RunName {
  /** For the table, where the settings have their own columns. */
  short: string;
  /** For the chart: its name if no other run has that, or else its words and settings. */
  full: string[];
}

/** A sweep names its runs alike, as "resnet lr=0.1 seed=2". These names keep only what tells runs apart. */
export function namesOf(runs: Run[], columns: RunColumn[]): Map<string, RunName> {
  const settings = columns.filter(({ kind }) => kind === 'settings');
  const isSetting = (word: string): boolean => settings.some(({ name }) => word.startsWith(`${name}=`));
  const words = runs.map(({ name }) => name?.split(' ') ?? []);
  const shared = sharedWords(words);
  const owns = words.map((all) => all.filter((word) => !isSetting(word)));
  const texts = owns.map((own) => own.join(' '));
  return new Map(
    runs.map((run, index) => {
      const [own = [], text = ''] = [owns[index], texts[index]];
      const told = own.some((word) => !shared.includes(word)) ? own : [];
      const isUnique = told.length > 0 && texts.indexOf(text) === texts.lastIndexOf(text);
      const values = settings
        .filter(({ name }) => Object.hasOwn(run.settings, name))
        .map((column) => `${column.label}=${shownValue(run, column)}`);
      const short = told.join(' ') || run.job_id.slice(0, ID_LENGTH);
      const full = isUnique ? [text] : [...told, ...values];
      return [run.job_id, { short, full: full.length > 0 ? full : [short] }];
    }),
  );
}
