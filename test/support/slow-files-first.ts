import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Short files that run for long. Where it has no record of earlier runs, as in CI, vitest goes by size. */
const SLOW =
  /\/test\/(chaos|integration\/failures)\/|\/(dispatch|python|dashboard|state-machine|losing-redis|slow-drain|(launched-)?leaving|slurm-time-limits)\.test\.ts$/;

/** A slow file that starts last would leave the other cores idle. */
export class SlowFilesFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const sorted = await super.sort(files);
    const slow = sorted.filter(({ moduleId }) => SLOW.test(moduleId));
    const others = sorted.filter((file) => !slow.includes(file));
    // In turns, because most of the slow ones start many processes at once.
    return sorted.flatMap((_, index) => [slow[index], others[index]].filter((file) => file !== undefined));
  }
}
