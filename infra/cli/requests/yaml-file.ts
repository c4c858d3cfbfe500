import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  visit,
} from 'yaml';
import { UserError } from '../../../shared/runtime/errors.js';
import { type ConfigValues, jsonOfObject, jsonOfWord } from './draft.js';

export interface Entry {
  key: string;
  keyNode: unknown;
  value: unknown;
}

const HINTS: Record<string, string> = {
  TAB_AS_INDENT: 'it is indented with a tab, and other lines with spaces; use spaces throughout',
  MULTILINE_IMPLICIT_KEY: 'expected "name: value", with a space after the colon',
  BLOCK_AS_IMPLICIT_KEY:
    'a value with ": " in it needs quotes, and the next line must not be indented further',
  DUPLICATE_KEY: 'this key is given twice',
  MULTIPLE_DOCS: 'a second document starts here; to submit several jobs, list them under "jobs:"',
};
// Aliases of aliases can stand for billions of values.
const MOST_ALIAS_USES = 200_000;

/** YAML forbids indenting with tabs, but where nothing else indents, their meaning is plain. */
function withoutTabIndents(text: string): string {
  return /^ +[^\s#]/m.test(text) ? text : text.replace(/^\t+/gm, (tabs) => '    '.repeat(tabs.length));
}

/** Undoes what copying from a web page adds, and drops the comments that JSON lacks. Line numbers stay the same. */
function withoutPasteMarks(text: string): string {
  const unfenced = text.replace(/^(\s*)```\w*(\n.*\n)```\s*$/s, '$1$2');
  const spaced = unfenced.replace(/^[ \u00a0]*(?:-|[\w-]+:)?\u00a0+/gm, (start) =>
    start.replaceAll('\u00a0', ' '),
  );
  const uncommented = spaced.replace(/^[ \t]*\/\/.*/gm, '');
  return /^\s*[{[]/.test(uncommented) ? uncommented : spaced;
}

/** A YAML or JSON file whose values are read as they were typed, and whose faults name their line. */
export class YamlFile {
  readonly root: unknown;
  private readonly lines = new LineCounter();
  private readonly aliased = new Map<unknown, Node | undefined>();
  private aliasUses = 0;

  constructor(
    private readonly name: string,
    text: string,
  ) {
    const document = parseDocument(withoutTabIndents(withoutPasteMarks(text)), {
      lineCounter: this.lines,
      prettyErrors: false,
    });
    const [error] = [...document.errors, ...document.warnings];
    if (error) throw new UserError(`${this.placeAt(error.pos[0])}: ${HINTS[error.code] ?? error.message}.`);
    this.root = document.contents;
    this.findAnchors(document);
  }

  placeOf(node: unknown): string {
    return this.placeAt((isNode(node) && node.range?.[0]) || 0);
  }

  fault(node: unknown, problem: string): UserError {
    return new UserError(`${this.placeOf(node)}: ${problem}.`);
  }

  isEmpty(node: unknown): boolean {
    const value = this.resolve(node);
    return value === null || (isScalar(value) && value.value === null);
  }

  isList(node: unknown): boolean {
    return isSeq(this.resolve(node));
  }

  isMapping(node: unknown): boolean {
    return isMap(this.resolve(node));
  }

  /** As typed, so that 3.10 does not become 3.1. */
  text(node: unknown, what: string): string {
    const value = this.resolve(node);
    if (value === null) return '';
    if (!isScalar(value)) throw this.fault(node, `${what} must be a single value`);
    const text = typeof value.value === 'string' ? value.value : (value.source ?? '');
    if (value.type === 'PLAIN' && /^[“‘].*[”’]$/s.test(text)) {
      throw this.fault(node, `${what} has curly quotes around it; use straight ones`);
    }
    return text;
  }

  /** A single value counts as a list of one. */
  items(node: unknown): unknown[] {
    const value = this.resolve(node);
    return isSeq(value) ? value.items : [value];
  }

  entries(node: unknown, what: string): Entry[] {
    const value = this.resolve(node);
    if (!isMap(value)) throw this.fault(node, `${what} must be lines of "name: value"`);
    const all = value.items.map(({ key, value }) => ({ key: this.text(key, 'a key'), keyNode: key, value }));
    const merged = all
      .filter(({ key }) => key === '<<')
      .flatMap(({ value }) => this.items(value).toReversed());
    const own = all.filter(({ key }) => key !== '<<');
    const inOrder = [...merged.flatMap((each) => this.entries(each, '"<<"')), ...own];
    return [...new Map(inOrder.map((entry) => [entry.key, entry])).values()];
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

  private placeAt(offset: number): string {
    return `${this.name}, line ${Math.max(1, this.lines.linePos(offset).line)}`;
  }

  private findAnchors(document: Document): void {
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node, ancestors) => {
        if (!isAlias(node)) return void (node.anchor && anchors.set(node.anchor, node));
        const target = anchors.get(node.source);
        if (!target || ancestors.includes(target)) {
          throw this.fault(node, `*${node.source} names no earlier anchor; if it is text, put it in quotes`);
        }
        this.aliased.set(node, target);
      },
    });
  }

  private resolve(node: unknown): unknown {
    if (!isAlias(node)) return node ?? null;
    if (++this.aliasUses > MOST_ALIAS_USES) throw this.fault(node, 'its aliases expand too far');
    return this.aliased.get(node);
  }
}
