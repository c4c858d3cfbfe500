import type { ParameterExpansionPart } from 'unbash';
import { singleQuoted } from '../../../../shared/runtime/shell-quoting.js';
import { type Edit, edited, type Located, nodesOf } from '../../../../shared/runtime/shell-syntax.js';

/** What a worker replaces in every word of a command. */
const PASTED = /\$\{([A-Za-z_]\w*)\}/g;

type Expansion = Located & { node: ParameterExpansionPart };

function expansionsIn(text: string): Expansion[] {
  return nodesOf(text).filter((found): found is Expansion => found.node.type === 'ParameterExpansion');
}

/** Hydra's `${model.lr}` and `${now:%H}`, which bash would refuse, or read as a piece of an unset variable. */
function isForHydra({ parameter, operation }: ParameterExpansionPart, text: string): boolean {
  if (operation?.type === 'Unknown') return true;
  if (
    operation?.type !== 'Slice' ||
    !/^[a-z_]\w*$/.test(parameter) ||
    /^[\d\s($]/.test(operation.offset.text)
  )
    return false;
  return !new RegExp(`(?<![{\\w])${parameter}(=|\\s+in\\b)`).test(text);
}

function asTyped({ node, around: [parent] }: Expansion): string {
  const isQuoted = parent?.type === 'DoubleQuoted' || parent?.type === 'HereDocBody';
  return isQuoted ? node.text.replaceAll('$', '\\$') : singleQuoted(node.text);
}

/**
 * Takes from bash the references that are not its own. `variableOf` has the variable of each key such as
 * `batch-size`, or null for a key that has none.
 */
export function withOwnReferences(text: string, variableOf: Map<string, string | null>): string {
  const edits = expansionsIn(text).flatMap((expansion): Edit[] => {
    const { pos, end, text: typed } = expansion.node;
    const variable = variableOf.get(typed.slice(2, -1));
    if (variable) return [{ pos, end, text: `\${${variable}}` }];
    if (variable === null || isForHydra(expansion.node, text))
      return [{ pos, end, text: asTyped(expansion) }];
    return [];
  });
  return edited(text, edits);
}

/** Writes each `${NAME}` that the shell expands in a form that a worker leaves to the shell. */
export function leftToTheShell(text: string): string {
  const edits = expansionsIn(text).flatMap(({ node: { pos, end, text: typed, parameter } }): Edit[] => {
    if (typed !== `\${${parameter}}` || typed.search(PASTED) < 0) return [];
    const endsTheName = /^[\s"/.;)|&]?$/.test(text.charAt(end));
    return [{ pos, end, text: endsTheName ? `$${parameter}` : `\${${parameter}-}` }];
  });
  return edited(text, edits);
}

/** The names of the `${NAME}`s that a worker would still replace. */
export function pastedNamesIn(text: string): string[] {
  return [...text.matchAll(PASTED)].map(([, name]) => name as string);
}

/** A text that runs this one, and in which a worker finds nothing to replace. */
export function hiddenFromWorker(text: string): string {
  return `exec bash -c ${singleQuoted(text).replaceAll('${', () => "$''{")} "$0" "$@"`;
}
