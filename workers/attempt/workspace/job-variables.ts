import { join } from 'node:path';
import { epochOf } from '../../../shared/contracts/ids.js';
import { launcherDefaults, type NodePlace, placeVariables } from '../../nodes/launcher-variables.js';
import { expandEnv } from '../../process/expand-env.js';
import type { Variables } from '../../process/worker-variables.js';
import type { AttemptProcesses } from './attempt-processes.js';
import type { Resume, WorkspaceJob } from './workspace.js';

/** The variables of one attempt that `${NAME}` can name: Baton's, and the job's `env` and `secrets`. */
export class JobVariables {
  private readonly ofBaton: Variables;
  private readonly defaults: Variables;

  constructor(
    private readonly job: WorkspaceJob,
    private readonly processes: AttemptProcesses,
    private readonly ofWorker: Variables,
    huggingFaceDir: string,
  ) {
    this.defaults = { HF_HOME: processes.seen(huggingFaceDir) };
    this.ofBaton = {
      JOB_ID: job.jobId,
      TRAINING_CONFIG: job.spec.training_config,
      INPUTS_DIR: processes.seen(join(processes.folder, 'inputs/jobs')),
      BATON_EPOCH: String(epochOf(job.fence)),
    };
  }

  /** More of Baton's, as preparing the attempt finds them out. */
  add(variables: Variables): void {
    Object.assign(this.ofBaton, variables);
  }

  addPlace(place: NodePlace): void {
    const { spec, gpus } = this.job;
    const fixed = placeVariables(place);
    const { BATON_NODES = '', BATON_NODE_RANK = '', BATON_NODE_ADDRESSES = '', MASTER_PORT = '' } = fixed;
    this.add(spec.nodes > 1 ? fixed : { BATON_NODES, BATON_NODE_RANK, BATON_NODE_ADDRESSES, MASTER_PORT });
    for (const [name, value] of Object.entries(spec.nodes > 1 ? launcherDefaults(place, gpus.length) : {}))
      this.defaults[name] = this.ofWorker[name] ?? value;
  }

  /** `env` and `secrets`. */
  ofUser(ofBaton = this.ofBaton): Variables {
    const { spec, secrets } = this.job;
    if (!spec.expand_env) return { ...spec.env, ...secrets };
    const around = {
      ...this.ofWorker,
      ...this.processes.sandboxVariables(),
      ...this.defaults,
      PWD: this.processes.seen(join(this.processes.folder, 'job')),
      ...secrets,
      ...ofBaton,
    };
    return { ...expandEnv(spec.env, around, (name) => this.reportUnset(name)), ...secrets };
  }

  all({ resumed, latestCheckpointFolder }: Resume): Variables {
    const ofBaton = { ...this.ofBaton };
    if (resumed) ofBaton.BATON_RESUMED = '1';
    if (latestCheckpointFolder)
      ofBaton.BATON_LATEST_CHECKPOINT = join(ofBaton.OUTPUT_DIR ?? '', latestCheckpointFolder);
    return { ...this.defaults, ...this.ofUser(ofBaton), ...ofBaton };
  }

  private reportUnset(name: string): void {
    // Some of Baton's own are set only after a resume.
    if (name.startsWith('BATON_')) return;
    this.job.warn(`env names $${name}, which is not set on the worker, so it is left empty.`);
  }
}
