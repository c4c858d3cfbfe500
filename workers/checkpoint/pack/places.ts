// A manifest names packs and blocks by their positions in its lists. A place names them outright, so it outlasts the manifest.
import {
  type Block,
  type BlockEntry,
  blocksOf,
  type Manifest,
  type Pack,
  type WholeEntry,
} from '../../../shared/checkpoint/manifest-format.js';

export interface StoredBlock extends Omit<Block, 'pack'> {
  pack: Pack;
}

export interface BlocksPlace {
  blocks: StoredBlock[];
}

/** Where the store holds a file's content. */
export type Place = { pack: Pack; member: number } | BlocksPlace;

type ListedPlace = Pick<WholeEntry, 'pack' | 'member'> | Pick<BlockEntry, 'blocks'>;

export function placeOf(manifest: Manifest, listed: ListedPlace): Place {
  const packAt = (position: number): Pack => manifest.packs[position] as Pack;
  if (!('blocks' in listed)) return { pack: packAt(listed.pack), member: listed.member };
  return { blocks: blocksOf(manifest, listed).map((block) => ({ ...block, pack: packAt(block.pack) })) };
}

/** Gathers the packs and blocks of a new manifest. */
export class PlaceList {
  private readonly packs = new Map<string, { position: number; pack: Pack }>();
  private readonly blocks: Block[] = [];

  add(place: Place): ListedPlace {
    if (!('blocks' in place)) return { pack: this.positionOf(place.pack), member: place.member };
    const first = this.blocks.length;
    for (const block of place.blocks) this.blocks.push({ ...block, pack: this.positionOf(block.pack) });
    return { blocks: [first, this.blocks.length] };
  }

  /** With the lowest format that can hold them. */
  lists(asListed: (pack: Pack) => Pack): Pick<Manifest, 'format' | 'packs' | 'blocks'> {
    const packs = [...this.packs.values()].map(({ pack }) => asListed(pack));
    return this.blocks.length > 0 ? { format: 2, packs, blocks: this.blocks } : { format: 1, packs };
  }

  private positionOf(pack: Pack): number {
    const listed = this.packs.get(pack.key) ?? { position: this.packs.size, pack };
    this.packs.set(pack.key, listed);
    return listed.position;
  }
}
