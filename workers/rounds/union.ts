import type { Entry, Manifest } from '../../shared/checkpoint/manifest-format.js';
import { outermostAmong, parentOf } from '../../shared/runtime/file-names.js';
import { PlaceList, placeOf } from '../checkpoint/pack/places.js';
import type { Item, Removals, StoredPart } from './part.js';
import { withRenamesFollowed } from './renamed-saves.js';

/** Stands for no rank: the version that came with the folder. */
const FOUND = -1;

/** One path's versions, by the rank that wrote each. */
type Versions = ReadonlyMap<number, Item>;

function hasSameContent(a: Item, b: Item): boolean {
  if (a.type === 'file' && b.type === 'file') return a.sha256 === b.sha256;
  return a.type === 'symlink' && b.type === 'symlink' ? a.target === b.target : a.type === b.type;
}

function byRank(versions: Versions): [rank: number, item: Item][] {
  return [...versions].sort(([a], [b]) => a - b);
}

/** Whether a path is gone from the union. One that a member has just written outlasts all but the rotation of its save. */
export function goneAfter(parts: Removals[]): (path: string, isJustWritten: boolean) => boolean {
  const rotated = new Set(parts.flatMap((part) => part.rotated));
  const removed = new Set(parts.flatMap((part) => part.removed));
  return (path, isJustWritten) =>
    Boolean(outermostAmong(rotated, path) || (!isJustWritten && outermostAmong(removed, path)));
}

/** What the folders of all members hold together. */
export class Union {
  constructor(private readonly paths: ReadonlyMap<string, Versions> = new Map()) {}

  static of(manifest: Manifest): Union {
    const paths = new Map<string, Versions>();
    for (const entry of manifest.entries) {
      const { own = [], ...lowest } = { own: undefined, ...entry };
      const versions = [{ ...lowest, rank: own.length > 0 ? 0 : FOUND }, ...own].map(
        ({ rank, ...version }): [number, Item] => {
          const item = { ...version, path: entry.path };
          if (item.type !== 'file') return [rank, item];
          const { path, type, mode, mtime_us, size, sha256 } = item;
          return [rank, { path, type, mode, mtime_us, size, sha256, place: placeOf(manifest, item) }];
        },
      );
      paths.set(entry.path, new Map(versions));
    }
    return new Union(paths);
  }

  /** The lowest rank's version of each path. */
  get items(): Item[] {
    return [...this.paths.values()].flatMap((versions) => byRank(versions)[0]?.[1] ?? []);
  }

  get blockPackKeys(): string[] {
    const keys = new Set<string>();
    for (const item of [...this.paths.values()].flatMap((versions) => [...versions.values()]))
      if (item.type === 'file' && 'blocks' in item.place)
        for (const { pack } of item.place.blocks) keys.add(pack.key);
    return [...keys];
  }

  has(path: string): boolean {
    return this.paths.has(path);
  }

  writtenBy(rank: number): Item[] {
    return [...this.paths.values()].flatMap((versions) => versions.get(rank) ?? []);
  }

  /** The union after a round, whose parts are given by rank. */
  after(reported: Pick<StoredPart, 'written' | 'found' | 'moved' | keyof Removals>[]): Union {
    const parts = withRenamesFollowed(reported, this);
    const paths = new Map(this.paths);
    for (const item of parts.flatMap(({ found }) => found))
      if (paths.get(item.path)?.has(FOUND) ?? true) paths.set(item.path, new Map([[FOUND, item]]));
    for (const item of parts.flatMap(({ moved }) => moved)) {
      const versions = byRank(paths.get(item.path) ?? new Map());
      const relocated = (old: Item): Item =>
        old.type === 'file' && item.type === 'file' && hasSameContent(old, item)
          ? { ...old, place: item.place }
          : old;
      if (versions.length > 0)
        paths.set(item.path, new Map(versions.map(([rank, old]) => [rank, relocated(old)])));
    }
    const isGone = goneAfter(parts);
    for (const path of paths.keys()) if (isGone(path, false)) paths.delete(path);

    const changed = new Set<string>();
    for (const [rank, { written }] of parts.entries()) {
      for (const item of written.filter(({ path }) => !isGone(path, true))) {
        // The version of a rank that this attempt lacks would from now on be of an earlier step.
        const others = byRank(paths.get(item.path) ?? new Map()).filter(
          ([other]) => other !== FOUND && other < parts.length,
        );
        paths.set(item.path, new Map([...others, [rank, item]]));
        changed.add(item.path);
      }
    }
    for (const path of changed) paths.set(path, withoutRepeats(paths.get(path) as Versions));
    return new Union(asTree(paths));
  }

  /** Every file is an entry, so that no pack needs its index. */
  manifest(header: Omit<Manifest, 'format' | 'packs' | 'blocks' | 'entries'>): Manifest {
    const places = new PlaceList();
    const listed = (item: Item): Entry => {
      if (item.type !== 'file') return item;
      const { place, ...facts } = item;
      return { ...facts, ...places.add(place) };
    };
    const entries = [...this.paths.values()].map((versions): Entry => {
      const [lowest, ...others] = byRank(versions).map(([rank, item]) => ({ rank, entry: listed(item) }));
      const own = others.map(({ rank, entry }) => ({ ...entry, path: undefined, rank }));
      return { ...lowest?.entry, ...(own.length > 0 && { own }) } as Entry;
    });
    const lists = places.lists((pack) => (pack.kind === 'shared' ? { ...pack, index: undefined } : pack));
    return { ...lists, ...header, entries };
  }
}

/** A rank that wrote what the lowest did needs no version of its own. Neither can a folder have versions. */
function withoutRepeats(versions: Versions): Versions {
  const [lowest, ...others] = byRank(versions) as [[number, Item], ...[number, Item][]];
  const differs = ([, item]: [number, Item]): boolean =>
    item.type !== 'folder' && lowest[1].type !== 'folder' && !hasSameContent(item, lowest[1]);
  return new Map([lowest, ...others.filter(differs)]);
}

/** Puts each folder before what it holds. One that was removed comes back if another member has since written in it. */
function asTree(paths: ReadonlyMap<string, Versions>): Map<string, Versions> {
  const tree = new Map<string, Versions>();
  const place = (path: string, mtime_us: number): boolean => {
    if (!path) return true;
    if (!tree.has(path)) {
      if (!place(parentOf(path), mtime_us)) return false;
      tree.set(path, paths.get(path) ?? new Map([[FOUND, { path, type: 'folder', mode: 0o755, mtime_us }]]));
    }
    return [...(tree.get(path)?.values() ?? [])].some(({ type }) => type === 'folder');
  };
  for (const [path, versions] of paths) place(path, [...versions.values()][0]?.mtime_us ?? 0);
  return tree;
}
