import type { Job } from '../../../shared/contracts/job.js';
import { baseNameOf, parentOf } from '../../../shared/runtime/file-names.js';

const LONGEST_NAME = 60;
const SAYS_NOTHING = /^((lightning|tb|tensorboard)[-_]?)?(logs?|logdir|runs|events|summaries|outputs?)?$/i;
/** A new one is made at each start: by SummaryWriter and the Trainer, by Lightning, and in Keras's examples. */
const PER_START =
  /^([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*|version_\d+|\d{4}-?\d\d-?\d\d[-_T]\d\d[-:]?\d\d[-:]?\d\d)$/;

/** A name that any file system takes, and TensorBoard can decode. */
function harmlessName(name: string): string {
  return name.toWellFormed().replace(/[\p{Cc}/\\]|^\.+$/gu, '_');
}

/** Gives each job a folder: its name, with the start of its id where names repeat. A job keeps the one it got. */
export class JobFolders {
  private readonly byId = new Map<string, string>();

  assign(jobs: Pick<Job, 'job_id' | 'name'>[]): ReadonlyMap<string, string> {
    const fresh = jobs
      .filter(({ job_id }) => !this.byId.has(job_id))
      .map(({ job_id, name }) => ({
        job_id,
        name: harmlessName([...(name || job_id)].slice(0, LONGEST_NAME).join('')),
      }));
    const names = [...this.byId.values(), ...fresh.map(({ name }) => name)].map((name) => name.toLowerCase());
    for (const { job_id, name } of fresh) {
      const repeats = names.indexOf(name.toLowerCase()) !== names.lastIndexOf(name.toLowerCase());
      this.byId.set(job_id, repeats ? `${name} (${job_id.slice(0, 6)})` : name);
    }
    return this.byId;
  }
}

function withoutParts(folder: string, dropped: RegExp): string {
  return folder
    .split('/')
    .filter((part) => !dropped.test(part))
    .join('/');
}

/** Renames the folders, except where that would join some that `mayJoin` keeps apart. */
function renamed(
  folders: string[],
  rename: (folder: string) => string,
  mayJoin: (group: string[]) => boolean,
): Map<string, string> {
  const groups = new Map<string, string[]>();
  for (const folder of new Set(folders))
    groups.set(rename(folder), [...(groups.get(rename(folder)) ?? []), folder]);
  return new Map(
    [...groups].flatMap(([name, group]) =>
      group.map((folder) => [folder, group.length === 1 || mayJoin(group) ? name : folder] as const),
    ),
  );
}

/**
 * Where each event file goes in its job's folder. TensorBoard calls each folder a run, so the folders that successive
 * attempts made become one. Several of one attempt, such as those of folds, stay apart.
 */
export function placesOf(paths: string[], attemptStarts: number[]): Map<string, string> {
  const attemptOf = new Map<string, number>();
  for (const path of paths.toSorted().reverse()) {
    const madeAt = Number(/tfevents\.(\d+)/.exec(baseNameOf(path))?.[1] ?? 0) * 1000;
    // The name has whole seconds.
    attemptOf.set(
      parentOf(path),
      attemptStarts.findLastIndex((start) => start < madeAt + 1000),
    );
  }
  const joined = renamed(
    paths.map(parentOf),
    (folder) => withoutParts(folder, PER_START),
    (group) => new Set(group.map((folder) => attemptOf.get(folder))).size === group.length,
  );
  const shortened = renamed(
    [...joined.values()],
    (folder) => withoutParts(folder, SAYS_NOTHING),
    () => false,
  );
  const places = new Map<string, string>();
  const taken = new Set<string>();
  for (const path of paths) {
    const run = shortened.get(joined.get(parentOf(path)) ?? '') ?? '';
    let place = [...run.split('/').filter(Boolean), baseNameOf(path)].map(harmlessName).join('/');
    while (taken.has(place)) place += '_';
    taken.add(place);
    places.set(path, place);
  }
  return places;
}
