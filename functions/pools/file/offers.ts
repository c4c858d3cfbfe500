import { posix } from 'node:path';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import type { PoolOffer } from '../../../shared/contracts/pool.js';
import { Offer } from '../../../shared/protocol/heartbeat.js';
import type { YamlFile } from '../../../shared/typed-files/yaml-file.js';
import { quoted, Section } from './section.js';

export const OFFER_KEYS = ['gpus', 'vram_gb', 'ram_gb', 'disk_gb', 'slots', 'labels', 'mounts'] as const;
type Offers = Section<(typeof OFFER_KEYS)[number]>;

// A worker that offered more than its heartbeat can carry could never join.
const MOST_SLOTS = Offer.shape.slots.maxValue as number;

function gigabytes(text: string): number {
  if (!/^(\d{1,9}(\.\d*)?|\.\d+)$/.test(text)) throw new Error('a number of gigabytes, such as 24 or 15.5');
  return Number(text);
}

function labelsIn(offers: Offers): Record<string, string> {
  const fits = (labels: object): boolean => Offer.shape.labels.safeParse(labels).success;
  const labels = offers.pairs('labels', (name, value) => {
    if (name === '' || /\p{Cc}/u.test(name)) return 'is no name for a label';
    return fits({ [name]: value }) ? undefined : 'has a longer name or value than a worker can have';
  });
  if (!fits(labels)) throw offers.fault('labels', 'these are more labels than a worker can have');
  return labels;
}

function mountsIn(offers: Offers): string[] {
  const { file } = offers;
  const node = offers.nodeOf('mounts');
  const mounts = (node === undefined ? [] : file.items(node)).map((item) => {
    const path = file.text(item, 'each of mounts');
    if (!posix.isAbsolute(path))
      throw file.fault(item, `mounts: ${quoted(path)} must be an absolute path on the pool's machines`);
    return posix.resolve(path);
  });
  if (!Offer.shape.mounts.safeParse(mounts).success)
    throw offers.fault('mounts', 'these are more mounts, or longer ones, than a worker can have');
  return mounts;
}

/** A pool's `offers`, which may be left out. */
export function offerIn(file: YamlFile, node: unknown, poolKeys: readonly string[]): PoolOffer {
  const offers: Offers = new Section(file, node, {
    called: 'offers',
    keys: OFFER_KEYS,
    misplaced: (key) =>
      poolKeys.includes(key) ? ' It belongs to the pool: indent it as "offers" is.' : undefined,
  });
  const gpus = offers.optional('gpus', wholeNumber(0, MOST_SLOTS)) ?? 0;
  const vram = offers.optional('vram_gb', gigabytes) ?? 0;
  if (vram > 0 && gpus === 0)
    throw offers.fault('vram_gb', 'vram_gb is the memory of each GPU, so it needs "gpus"');
  return {
    gpus,
    vram_gb: vram,
    ram_gb: offers.optional('ram_gb', gigabytes) ?? null,
    disk_gb: offers.optional('disk_gb', gigabytes) ?? null,
    slots: offers.optional('slots', wholeNumber(1, MOST_SLOTS)) ?? Math.max(gpus, 1),
    labels: labelsIn(offers),
    mounts: mountsIn(offers),
  };
}
