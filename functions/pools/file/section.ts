import type { Parser } from '../../../shared/config/value-kinds.js';
import { messageOf, UserError } from '../../../shared/runtime/errors.js';
import { revealedName } from '../../../shared/runtime/revealed.js';
import { suggestion } from '../../../shared/runtime/suggestion.js';
import type { Entry, YamlFile } from '../../../shared/typed-files/yaml-file.js';

export function quoted(text: string): string {
  return `"${revealedName(text.length > 80 ? `${text.slice(0, 80)}...` : text)}"`;
}

export function unknownKey(file: YamlFile, { key, keyNode }: Entry, what: string, advice: string): UserError {
  return new UserError(`${file.placeOf(keyNode)}: unknown key ${quoted(key)} in ${what}.${advice}`);
}

interface Shape<Key> {
  called: string;
  keys: readonly Key[];
  /** What to say of a key that is right, but not here. */
  misplaced(key: string): string | undefined;
}

/** A mapping with a fixed set of keys. One that has no value counts as left out. */
export class Section<Key extends string> {
  private readonly entries = new Map<string, Entry>();

  constructor(
    readonly file: YamlFile,
    private readonly node: unknown,
    private readonly shape: Shape<Key>,
  ) {
    for (const entry of file.isEmpty(node) ? [] : file.entries(node, shape.called)) {
      const key = entry.key.replaceAll('-', '_');
      if (!shape.keys.includes(key as Key))
        throw unknownKey(file, entry, shape.called, shape.misplaced(key) ?? suggestion(key, [...shape.keys]));
      this.entries.set(key, entry);
    }
  }

  nodeOf(key: Key): unknown {
    const value = this.entries.get(key)?.value;
    return this.file.isEmpty(value) ? undefined : value;
  }

  fault(key: Key, problem: string): UserError {
    return this.file.fault(this.entries.get(key)?.keyNode ?? this.node, problem);
  }

  optional<T>(key: Key, parse: Parser<T>): T | undefined {
    const node = this.nodeOf(key);
    if (node === undefined) return undefined;
    const text = this.file.text(node, key).trim();
    try {
      return parse(text);
    } catch (error) {
      throw this.fault(key, `${key} must be ${messageOf(error)}, not ${quoted(text)}`);
    }
  }

  required<T>(key: Key, parse: Parser<T>, meaning: string): T {
    const value = this.optional(key, parse);
    if (value === undefined) throw this.fault(key, `${this.shape.called} needs "${key}": ${meaning}`);
    return value;
  }

  /** Names and values as they were typed. `check` says what is wrong with a pair, if anything. */
  pairs(key: Key, check: (name: string, value: string) => string | undefined): Record<string, string> {
    const node = this.nodeOf(key);
    return Object.fromEntries(
      (node === undefined ? [] : this.file.pairs(node, key)).map(({ name, at, value }) => {
        const problem = value === undefined ? 'has no value; write "" for an empty one' : check(name, value);
        if (problem) throw this.file.fault(at, `${key}: ${quoted(name)} ${problem}`);
        return [name, value as string];
      }),
    );
  }
}
