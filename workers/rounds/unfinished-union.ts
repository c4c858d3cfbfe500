import { type CaptureParts, seriesRulesOf } from '../checkpoint/capture-parts.js';
import { findUnfinished } from '../checkpoint/detect/numbered-folders.js';
import { asFound } from '../checkpoint/pack/stored-state.js';
import type { Outline } from './part.js';
import { withRenamesFollowed } from './renamed-saves.js';
import { goneAfter, type Union } from './union.js';

/** The rule for numbered folders, applied to what all members hold together. Returns why the newest is not whole. */
export async function unfinishedInUnion(
  parts: CaptureParts,
  union: Union,
  reported: Outline[],
  mayBeCutShort: boolean,
): Promise<string | undefined> {
  const outlines = withRenamesFollowed(reported, union);
  const isGone = goneAfter(outlines);
  const written = outlines.flatMap((outline) => outline.written).filter(({ path }) => !isGone(path, true));
  const before = union.items;
  const now = [...before.filter(({ path }) => !isGone(path, false)), ...written];
  const [captured, listing] = [before, now].map(
    (items) => new Map(items.map((item) => [item.path, asFound(item)])),
  );
  const background = new Set(written.flatMap(({ path, isBackground }) => (isBackground ? path : [])));
  const rules = seriesRulesOf(parts, mayBeCutShort);
  const isBackground = (path: string): boolean => background.has(path) || rules.isBackground(path);
  return listing && captured && (await findUnfinished(listing, captured, { ...rules, isBackground }))?.why;
}
