import { isMap, isScalar, isSeq } from 'yaml';
import { YamlFile } from '../../../shared/typed-files/yaml-file.js';
import { type ConfigValues, jsonOfObject, jsonOfWord } from './draft.js';

/** A job file or a training config, whose values can also be read as JSON. */
export class RequestYaml extends YamlFile {
  constructor(name: string, text: string) {
    super(name, text, 'to submit several jobs, list them under "jobs:"');
  }

  configValues(node: unknown, what: string): ConfigValues {
    return Object.fromEntries(this.entries(node, what).map(({ key, value }) => [key, this.json(value, key)]));
  }

  json(node: unknown, what: string): string {
    if (this.isEmpty(node)) return 'null';
    const value = this.resolve(node);
    if (isMap(value)) return jsonOfObject(this.configValues(value, what));
    if (isSeq(value)) return `[${value.items.map((item) => this.json(item, what)).join(', ')}]`;
    const text = this.text(value, what);
    if (!isScalar(value) || value.type !== 'PLAIN' || value.tag) return JSON.stringify(text);
    // `save_strategy: no` means the word, and `augment: no` means false. A wrong guess would train the wrong thing.
    if (/^(yes|no|on|off)$/i.test(text)) {
      const truth = /^(yes|on)$/i.test(text);
      throw this.fault(
        node,
        `${what}: ${text} could be a word or a truth value; write ${truth} or "${text}"`,
      );
    }
    const json = jsonOfWord(text);
    if (typeof value.value !== 'number' || !json.startsWith('"')) return json;
    if (/^0[xo]/.test(text)) return String(value.value);
    throw this.fault(
      node,
      `${what}: JSON has no number written as ${text}; write it plainly, or in quotes as text`,
    );
  }
}
