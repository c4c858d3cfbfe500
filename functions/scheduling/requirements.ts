// What a job asks of each of its workers, in words.
import { abilitiesNeeded, describeAbility } from '../../shared/contracts/abilities.js';
import { isMigInstance, soldRamGb, soldVramGb } from '../../shared/contracts/sold-sizes.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { plural } from '../../shared/runtime/units.js';
import { hasLabel, hasMounted, mayBeShown, mayLoad, suits } from './fit.js';

interface Requirement {
  metBy(profile: WorkerProfile): boolean;
  wanted: string;
  /** What the nearest of these workers has instead. */
  shortfall(profiles: WorkerProfile[]): string;
}

function most(profiles: WorkerProfile[], measure: (profile: WorkerProfile) => number): number {
  return Number(profiles.reduce((largest, profile) => Math.max(largest, measure(profile)), 0).toFixed(1));
}

function atLeast(
  amount: number,
  wanted: string,
  measure: (profile: WorkerProfile) => number,
  unit = '',
): Requirement {
  return {
    metBy: (profile) => measure(profile) >= amount,
    wanted,
    shortfall: (profiles) =>
      `the largest worker has ${most(profiles, measure) ? most(profiles, measure) + unit : 'none'}`,
  };
}

export function requirementsOf(needs: Needs): Requirement[] {
  const gpus = plural(needs.gpus, 'GPU');
  const largeEnough = (profile: WorkerProfile): number =>
    profile.gpus.filter((gpu) => suits(gpu, needs)).length;
  const largestGpu = (profile: WorkerProfile): number => Math.max(0, ...profile.gpus.map(soldVramGb));
  return [
    ...Object.entries(needs.labels).map(
      ([name, value]): Requirement => ({
        metBy: (profile) => hasLabel(profile, name, value),
        wanted: `the label ${name}=${value}`,
        shortfall: () => 'no worker has it',
      }),
    ),
    ...needs.paths.map(
      (path): Requirement => ({
        metBy: (profile) => hasMounted(profile, path),
        wanted: `the path ${path}`,
        shortfall: () => 'no worker mounts it (--mount)',
      }),
    ),
    atLeast(needs.gpus, gpus, (profile) => profile.gpus.length),
    atLeast(
      needs.gpus > 1 ? needs.gpus : 0,
      `${gpus} that are not MIG instances`,
      (profile) => profile.gpus.filter((gpu) => !isMigInstance(gpu)).length,
    ),
    {
      metBy: (profile) => largeEnough(profile) >= needs.gpus,
      wanted: `${gpus} with ${needs.vram_gb} GB of VRAM`,
      shortfall: (profiles) =>
        most(profiles, largeEnough) > 0
          ? `the largest worker has ${most(profiles, largeEnough)} of those`
          : `the largest GPU has ${most(profiles, largestGpu)} GB`,
    },
    atLeast(needs.ram_gb, `${needs.ram_gb} GB of RAM`, (profile) => soldRamGb(profile.ram_gb), ' GB'),
    atLeast(needs.disk_gb, `${needs.disk_gb} GB of free disk`, (profile) => profile.disk_free_gb, ' GB'),
    ...abilitiesNeeded(needs).map(
      (ability): Requirement => ({
        metBy: (profile) => profile.abilities.includes(ability),
        wanted: describeAbility(ability).wanted,
        shortfall: () => describeAbility(ability).shortfall,
      }),
    ),
    {
      metBy: (profile) => mayBeShown(needs, profile),
      wanted: "a worker that is not a guest's, since it has no allow_guests",
      shortfall: () => 'there is none',
    },
    {
      metBy: (profile) => mayLoad(needs, profile),
      wanted: 'a sandbox, since it loads files that a guest wrote',
      shortfall: () => 'no worker has one (install bubblewrap)',
    },
  ];
}
