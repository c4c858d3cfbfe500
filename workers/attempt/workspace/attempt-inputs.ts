import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { inputKey } from '../../../shared/contracts/cache-keys.js';
import type { JobSpec, StoredFile } from '../../../shared/contracts/submission.js';
import { type Dependency, fetchDependencies, outputAsInput } from '../../inputs/dependencies.js';
import { type InputContext, InputFetcher } from '../../inputs/input-fetcher.js';
import type { Variables } from '../../process/worker-variables.js';
import type { AttemptProcesses } from './attempt-processes.js';

interface JobWithInputs {
  spec: JobSpec;
  secrets: Variables;
  uploadedDataset: StoredFile | null;
  dependencies: Dependency[];
}

/** Fetches the dataset, the base model and the dependencies' output. Returns the variables that name them. */
export async function fetchInputs(
  { spec, secrets, uploadedDataset, dependencies }: JobWithInputs,
  context: InputContext,
  processes: AttemptProcesses,
): Promise<Variables> {
  const inputsDir = join(processes.folder, 'inputs/jobs');
  await fetchDependencies(dependencies, inputsDir, context, (path) => processes.seen(path));
  const choices = { unpack: spec.unpack, variables: { ...spec.env, ...secrets } };
  const found: Variables = {};
  for (const [role, source] of [
    ['dataset', spec.dataset],
    ['base model', spec.base_model],
  ] as const) {
    if (!source) continue;
    const prefix = role.toUpperCase().replace(' ', '_');
    const own = join(processes.folder, 'inputs', role.replace(' ', '-'));
    const ref = source.ref ?? uploadedDataset?.filename;
    if (ref) found[`${prefix}_REF`] = ref;
    if (source.kind === 'reference' && source.job_id) {
      found[`${prefix}_PATH`] = processes.seen(await outputAsInput(role, source.job_id, inputsDir));
      continue;
    }
    const keep: InputContext['keep'] = (pin) => {
      pin.label(inputKey(source));
      context.keep(pin);
    };
    const input = await new InputFetcher({ ...context, keep }, choices).input(
      role,
      source,
      uploadedDataset,
      own,
    );
    if (!input) continue;
    if (input.kind === 'fetched' && input.folder !== own) {
      await mkdir(own);
      processes.share({ host: input.folder, inside: processes.seen(own) });
    }
    found[`${prefix}_PATH`] =
      input.kind === 'mounted' ? input.path : processes.seen(join(input.folder, input.filename));
  }
  return found;
}
