import { forEachChild, parse, type SyntaxNode } from 'unbash';

/** Text that takes the place of a range, which may be empty. */
export interface Edit {
  pos: number;
  end: number;
  text: string;
}

/** A node, and those around it, nearest first. */
export interface Located {
  node: SyntaxNode;
  around: SyntaxNode[];
}

/** Every node of a shell text, outer before inner. */
export function nodesOf(text: string): Located[] {
  const found: Located[] = [];
  const visit = (node: SyntaxNode, around: SyntaxNode[]): void => {
    // Backticks within backticks have positions of their own.
    if (node.type === 'Script' && node.source !== undefined) return;
    found.push({ node, around });
    forEachChild(node, (child) => visit(child, [node, ...around]));
  };
  visit(parse(text), []);
  return found;
}

export function insertAt(pos: number, text: string): Edit {
  return { pos, end: pos, text };
}

/** An edit within a range that another one replaces is dropped. */
export function edited(text: string, edits: Edit[]): string {
  let [result, at] = ['', 0];
  for (const edit of edits.toSorted((a, b) => a.pos - b.pos)) {
    if (edit.pos < at) continue;
    result += text.slice(at, edit.pos) + edit.text;
    at = edit.end;
  }
  return result + text.slice(at);
}

export function programOf(node: SyntaxNode | undefined): string {
  return node?.type === 'Command' ? (node.name?.value ?? '') : '';
}
