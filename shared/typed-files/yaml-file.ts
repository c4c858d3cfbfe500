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
import { UserError } from '../runtime/errors.js';

export interface Entry {
  key: string;
  keyNode: unknown;
  value: unknown;
}

interface Pair {
  name: string;
  at: unknown;
  value: string | undefined;
}

const HINTS: Record<string, string> = {
  TAB_AS_INDENT: 'it is indented with a tab, and other lines with spaces; use spaces throughout',
  MULTILINE_IMPLICIT_KEY: 'expected "name: value", with a space after the colon',
  BLOCK_AS_IMPLICIT_KEY:
    'a value with ": " in it needs quotes, and the next line must not be indented further',
  DUPLICATE_KEY: 'this key is given twice',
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
  const spaced = unfenced.replace(/^[ \u00a0]*(?:-[ \u00a0]+)?(?:[\w-]+:\u00a0+)?/gm, (start) =>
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

  /** `forSeveral` says what to write in place of several documents. */
  constructor(
    private readonly name: string,
    text: string,
    forSeveral: string,
  ) {
    const document = parseDocument(withoutTabIndents(withoutPasteMarks(text)), {
      lineCounter: this.lines,
      prettyErrors: false,
    });
    const [error] = [...document.errors, ...document.warnings];
    if (error?.code === 'MULTIPLE_DOCS')
      throw new UserError(`${this.placeAt(error.pos[0])}: a second document starts here; ${forSeveral}.`);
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

  hasAnchor(node: unknown): boolean {
    return isNode(node) && node.anchor !== undefined;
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

  /** From lines of "name: value", or a list of "name=value". A name may stand alone. */
  pairs(node: unknown, what: string): Pair[] {
    if (!this.isList(node)) {
      return this.entries(node, what).map(({ key, keyNode, value }) => ({
        name: key,
        at: keyNode,
        value: this.isEmpty(value) ? undefined : this.text(value, `${what}.${key}`),
      }));
    }
    return this.items(node).map((item) => {
      const [name = '', ...value] = this.text(item, `each of ${what}`).split('=');
      return { name, at: item, value: value.length > 0 ? value.join('=') : undefined };
    });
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

  protected resolve(node: unknown): unknown {
    if (!isAlias(node)) return node ?? null;
    if (++this.aliasUses > MOST_ALIAS_USES) throw this.fault(node, 'its aliases expand too far');
    return this.aliased.get(node);
  }
}
