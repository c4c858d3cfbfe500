import { access, constants, rm, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join, resolve } from 'node:path';
import { environmentKey } from '../../../shared/contracts/cache-keys.js';
import type { ErrorCode } from '../../../shared/contracts/states.js';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { cleanTypedText } from '../../../shared/runtime/typed-text.js';
import type { Found } from '../../checkpoint/files/listing.js';
import type { CachePin } from '../../disk/cache.js';
import { freeBytes, RESERVED_DISK_BYTES } from '../../disk/free-space.js';
import { OnlyCopy } from '../../disk/kept-output.js';
import type { OutputReuse, RunPython } from '../../disk/reusable-outputs.js';
import { Environment } from '../../environments/environment.js';
import { JobFailure, WorkerFault } from '../../failures.js';
import type { GpuLoan } from '../../hardware/gpu-monitor.js';
import { type InputContext, InputFetcher } from '../../inputs/input-fetcher.js';
import { checkVariableSizes, expand } from '../../process/command-line.js';
import type { ScriptProcess } from '../../process/script-process.js';
import type { Variables, WorkerVariables } from '../../process/worker-variables.js';
import { AttemptAccess } from './attempt-access.js';
import { attemptShares, pathInside } from './attempt-folder.js';
import { fetchInputs } from './attempt-inputs.js';
import { AttemptProcesses } from './attempt-processes.js';
import { addAutoResumeTo, withAutoResume } from './auto-resume-loading.js';
import { backUpDatabase } from './database-backup.js';
import { JobGpus } from './job-gpus.js';
import { JobVariables } from './job-variables.js';
import type { Launcher } from './launcher.js';
import { makeOutputDir } from './output-dir.js';
import { reservePort } from './ports.js';
import { withStacksHook } from './python-hooks.js';
import { resumeArguments } from './resume-arguments.js';
import { completeVariables } from './script-variables.js';
import { unsentHint } from './unsent-hint.js';
import type { WorkspaceJob } from './workspace-job.js';

export type { WorkspaceJob };

export interface Resume {
  resumed: boolean;
  /** Relative to the output folder. */
  latestCheckpointFolder: string | null;
  /** The restored files that a script wrote. */
  written?: Found[];
  /** What auto_resume starts from while it has no save of its own. Relative to the output folder. */
  adoptedSave?: string | undefined;
}

/** What a workspace needs of the node that it is on. */
export interface WorkspaceHost extends Omit<InputContext, 'store' | 'signal' | 'log' | 'keep'> {
  attemptsDir: string;
  keptDir: string;
  variables: WorkerVariables;
  /** Null while the worker has no Python. */
  launcher(): Launcher | null;
  check(): Promise<string | null>;
  runPython: RunPython;
  lendGpus(gpus: number[]): GpuLoan;
}

interface Opened {
  processes: AttemptProcesses;
  environment: Environment;
  variables: JobVariables;
}

const SCRIPT_NAME = 'training_script.py';

/** One attempt's folder, with everything that its script needs. Its paths are the host's. */
export class Workspace {
  readonly jobDir: string;
  readonly outputDir: string;
  readonly spoolDir: string;
  readonly commitFile: string;
  readonly saveFile: string;
  readonly outputDirSeenByScript: string;
  readonly onlyCopy: OnlyCopy;
  readonly reuse: OutputReuse;
  readonly gpus: JobGpus;
  readonly access = new AttemptAccess();
  private readonly folder: string;
  private readonly scriptFile: string;
  private readonly releases: (() => void)[] = [];
  private opened: Opened | undefined;

  constructor(
    private readonly host: WorkspaceHost,
    private readonly job: WorkspaceJob,
  ) {
    this.folder = join(host.attemptsDir, `${job.jobId}-${job.fence}`);
    this.onlyCopy = new OnlyCopy(this.folder, host.keptDir);
    this.gpus = new JobGpus(host.lendGpus(job.gpus), job);
    this.jobDir = join(this.folder, 'job');
    this.outputDir = resolve(this.jobDir, job.spec.output_dir);
    this.reuse = host.cache.outputs.begin(job.jobId, this.folder, host.runPython);
    this.spoolDir = join(this.folder, 'spool');
    this.commitFile = join(this.folder, 'run/commit');
    this.saveFile = join(this.folder, 'run/save');
    this.outputDirSeenByScript = host.sandboxed
      ? pathInside(attemptShares(this.folder), this.outputDir)
      : this.outputDir;
    // A job that checkpoints its whole folder should not find Baton's file in its artifact.
    this.scriptFile = join(this.folder, this.outputDir === this.jobDir ? 'run' : 'job', SCRIPT_NAME);
  }

  /** Everything but the checkpoint: folders, project or script, inputs, and the Python environment. */
  async prepare(): Promise<void> {
    await this.gpus.checkBeforeSetUp();
    return this.blaming('setup_failed', async () => {
      const { host, job } = this;
      const { spec, signal, log } = job;
      checkVariableSizes({ ...spec.env, ...job.secrets, TRAINING_CONFIG: spec.training_config });
      const huggingFace = host.cache.huggingFace(job.owner);
      this.releases.push(huggingFace.use());
      const keep = (pin: CachePin): void => {
        pin.label(environmentKey(spec, job.owner));
        this.inputs.keep(pin);
      };
      const processes = new AttemptProcesses(
        await this.workingLauncher(),
        this.folder,
        huggingFace.path,
        job,
      );
      const environment = new Environment({
        ...{ cache: host.cache, processes, signal, log, keep },
        installerVariables: host.variables.forInstallers,
      });
      const variables = new JobVariables(job, processes, host.variables.forScripts, huggingFace.path);
      this.opened = { processes, environment, variables };
      await processes.open(await this.gpus.open(host.sandboxed));
      const { port, release } = await reservePort();
      this.releases.push(release);
      variables.addPlace(job.place ?? { rank: 0, addresses: ['127.0.0.1'], masterPort: port });
      variables.add({
        OUTPUT_DIR: this.outputDirSeenByScript,
        BATON_COMMIT_FILE: processes.seen(this.commitFile),
        BATON_SAVE_FILE: processes.seen(this.saveFile),
        ...this.gpus.variables,
      });

      if (spec.code) await new InputFetcher(this.inputs).project(spec.code, this.jobDir);
      variables.add(await fetchInputs(job, this.inputs, processes));
      const wish = {
        ...{ requirements: spec.requirements, requirementsFile: spec.requirements_file },
        ...{ project: spec.code?.sha256 ?? null, owner: job.owner },
        variables: variables.ofUser(),
      };
      await environment.prepare(wish, spec.auto_resume || Boolean(spec.setup_command?.trim()));
      // Only after the environment is built, since setuptools would take the script and the output folder for parts of
      // the project.
      await Promise.all([
        this.writeScript(),
        makeOutputDir(spec, this.jobDir, this.outputDir),
        this.reuse.offer(this.outputDir),
      ]);
      if (spec.auto_resume) await addAutoResumeTo(environment.python, processes, host.variables.forScripts);
    });
  }

  /** For another job's project, which this one's is compared with. */
  unpackProject(code: NonNullable<JobSpec['code']>, into: string): Promise<void> {
    return this.blaming('setup_failed', () => new InputFetcher(this.inputs).project(code, into));
  }

  async runSetupCommand(resume: Resume): Promise<void> {
    const line = cleanTypedText(this.job.spec.setup_command ?? '');
    if (!line.trim()) return;
    await this.blaming('setup_failed', async () => {
      // People write `source`, which sh lacks.
      const shell = await access('/bin/bash', constants.X_OK).then(
        () => '/bin/bash',
        () => '/bin/sh',
      );
      const variables = this.allVariables(this.prepared.variables.all(resume));
      await this.prepared.processes.runStep('the setup command', { argv: [shell, '-c', line], variables });
    }).catch((error) => this.gpus.blame(error));
  }

  async start(resume: Resume): Promise<ScriptProcess> {
    const { spec } = this.job;
    this.gpus.requireSound();
    return this.blaming('script_failed', async () => {
      const { processes, environment } = this.prepared;
      const variables = this.prepared.variables.all(resume);
      const argv = spec.command
        ? expand(spec.command, variables)
        : [environment.python, processes.seen(this.scriptFile)];
      if (resume.resumed) argv.push(...(await resumeArguments(this.job, variables, resume.written ?? [])));
      const all = this.allVariables(variables);
      const hooked = withStacksHook(all, argv, processes, environment);
      const complete = spec.auto_resume
        ? withAutoResume(hooked, processes, this.outputDirSeenByScript, resume.adoptedSave)
        : hooked;
      const started = await processes.start('script_failed', { argv, variables: complete });
      // Without auto_resume's variables, or a training in a command would take the script's saves for its own.
      this.access.open({ ...started, processes, variables: all });
      return started.script;
    });
  }

  get python(): string {
    const { version, executable } = this.prepared.processes.launcher.python;
    return `Python ${version.split(' ')[0]} at ${executable}`;
  }

  unsentHint(error: string): string {
    return unsentHint(this.job.spec.unsent_paths, error);
  }

  backUpDatabase(pathInOutput: string): Promise<string | null> {
    return backUpDatabase(this.prepared.processes, join(this.outputDir, pathInOutput));
  }

  makeRoom(bytes: number): Promise<number> {
    return this.host.cache.makeRoom(bytes);
  }

  /** Never throws. */
  async remove(): Promise<void> {
    await this.opened?.processes.close();
    this.gpus.release();
    for (const release of this.releases.splice(0)) release();
    if (this.onlyCopy.isMarked) this.reuse.leaveNothing();
    await this.reuse.end(this.opened?.processes.mayHaveSurvivors);
    await this.onlyCopy.dispose();
  }

  private get inputs(): InputContext {
    const { signal, log } = this.job;
    return {
      ...this.host,
      store: this.job.store,
      signal,
      log,
      keep: (pin: CachePin) => void this.releases.push(pin.release),
    };
  }

  private get prepared(): Opened {
    if (!this.opened) throw new Error('the workspace has not been prepared');
    return this.opened;
  }

  /** A failure is the worker's only if its own check fails; otherwise a bad job would go round for ever. */
  private async blaming<T>(code: ErrorCode, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      this.job.signal.throwIfAborted();
      // Once more without the job's files, which may be what fills the disk.
      const problem = (await this.host.check()) && (await this.remove().then(this.host.check));
      if (problem) throw new WorkerFault(problem);
      if (!(error instanceof JobFailure))
        throw new JobFailure(code, `cannot set the job up: ${messageOf(error)}`);
      error.message += this.unsentHint(error.message);
      throw error;
    }
  }

  /** Looks, cheaply, for the faults that would otherwise show up as the script's. */
  private async workingLauncher(): Promise<Launcher> {
    const { host } = this;
    const [free] = await Promise.all([
      freeBytes(host.attemptsDir),
      access(host.launcher()?.python.executable ?? '', constants.X_OK),
    ]).catch(() => [0]);
    const problem = (free ?? 0) < RESERVED_DISK_BYTES ? await host.check() : null;
    const launcher = host.launcher();
    if (problem || !launcher) throw new WorkerFault(problem ?? 'this worker has no Python');
    return launcher;
  }

  private async writeScript(): Promise<void> {
    const { training_script: source } = this.job.spec;
    if (source === null) return;
    const create = (): Promise<void> => writeFile(this.scriptFile, cleanTypedText(source), { flag: 'wx' });
    // The project, or its build, may have left a file or a link of this name.
    await create().catch(() => rm(this.scriptFile, { force: true }).then(create));
  }

  private allVariables(ofJob: Variables): Variables {
    const { processes, environment } = this.prepared;
    const importsFromJobDir = !this.job.spec.command && dirname(this.scriptFile) !== this.jobDir;
    const variables = completeVariables(this.host.variables.forScripts, ofJob, processes, environment);
    if (!importsFromJobDir) return variables;
    const PYTHONPATH = [processes.seen(this.jobDir), variables.PYTHONPATH].filter(Boolean).join(delimiter);
    return { ...variables, PYTHONPATH };
  }
}
