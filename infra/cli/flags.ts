import { type Command, Option } from 'commander';
import { DEFINITIONS } from '../../shared/config/definitions.js';
import { loadSettings, type Settings } from '../../shared/config/settings.js';
import { type Parser, wholeNumber } from '../../shared/config/value-kinds.js';
import { messageOf, UserError } from '../../shared/runtime/errors.js';

/** The settings, with those of the command's flags that stand for one. */
export function settingsOf(command: Command): Settings {
  const flags = Object.entries(DEFINITIONS).flatMap(([name, { flag }]) => {
    const option = flag && command.options.find(({ long }) => long === flag);
    return option ? [[name, command.getOptionValue(option.attributeName())]] : [];
  });
  return loadSettings(process.env, Object.fromEntries(flags));
}

/** For a flag that may be given many times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function parsedAs<T>(flag: string, parse: Parser<T>): Parser<T> {
  return (text) => {
    try {
      return parse(text.trim());
    } catch (expected) {
      throw new UserError(`${flag} must be ${messageOf(expected)}, not ${JSON.stringify(text)}.`);
    }
  };
}

export function nodeOption(description = 'for a job on several nodes: which one (default: 0)'): Option {
  return new Option('--node <rank>', description).argParser(parsedAs('--node', wholeNumber(0)));
}

/** The values of a repeated `--flag KEY=VALUE`. */
export function pairsOf(flag: string, typed: string[] = []): Record<string, string> {
  return Object.fromEntries(
    typed.map((pair) => {
      const at = pair.indexOf('=');
      if (at < 1) throw new UserError(`${flag} must be KEY=VALUE, not ${JSON.stringify(pair)}.`);
      return [pair.slice(0, at), pair.slice(at + 1)];
    }),
  );
}

export function addExamples(command: Command, ...examples: string[]): void {
  command.addHelpText('after', `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`);
}
