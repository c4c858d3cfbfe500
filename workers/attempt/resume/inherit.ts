import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import type { ResumeSource } from '../../../shared/contracts/submission.js';
import { baseNameOf, parentOf, pathOnDisk } from '../../../shared/runtime/file-names.js';
import { isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import { latestCheckpointFolder } from '../../checkpoint/detect/latest-save.js';
import { looksLikeModel } from '../../checkpoint/detect/save-names.js';
import { type Found, listFolder } from '../../checkpoint/files/listing.js';
import {
  type Restored,
  type ResumeOptions,
  restoreNewestIntact,
} from '../../checkpoint/restore/newest-intact.js';
import { removeTree } from '../../disk/folders.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { describeProjectFiles, type ProjectFiles } from './project-files.js';

type Options = Omit<ResumeOptions, 'jobId' | 'candidates'> & { projectFiles: ProjectFiles };

interface Projects {
  before: ProjectFiles;
  now: ProjectFiles;
}

/** Where both have something of one name, the new project wins, unless it only has an older model. */
function mayReplace({ path, type }: Found, { before, now }: Projects): boolean {
  if (!now.has(path)) return true;
  if (type !== 'file' || now.get(path) === 'folder') return false;
  return now.get(path) === before.get(path) || looksLikeModel(path) || isAutoSave(path);
}

/** Moves what the old job's script made, and nothing of its project. Returns the paths that were moved. */
async function moveWritten(
  from: string,
  into: string,
  written: Found[],
  projects: Projects,
): Promise<Set<string>> {
  const writtenFiles = new Set(written.map(({ path }) => path));
  const moved = new Set<string>();
  const usableFolders = new Set(['']);
  for (const found of (await listFolder(from)).values()) {
    const { path, type } = found;
    // Python would take the old code's compiled form for the new code's, if their times happened to match.
    if (!usableFolders.has(parentOf(path)) || baseNameOf(path) === '__pycache__') continue;
    const isNew = type === 'file' ? writtenFiles.has(path) : !projects.before.has(path);
    if (type === 'folder') {
      // Nothing is moved through a link of the project.
      if ((projects.now.get(path) ?? 'folder') === 'folder') usableFolders.add(path);
      if (isNew && !projects.now.has(path)) await mkdir(pathOnDisk(into, path), { recursive: true });
    } else if (isNew && mayReplace(found, projects)) {
      await mkdir(pathOnDisk(into, parentOf(path)), { recursive: true });
      await rename(pathOnDisk(from, path), pathOnDisk(into, path));
      moved.add(path);
    }
  }
  return moved;
}

/** For `resume_from`: adds another job's checkpoint to an output folder that may hold this job's project. */
export async function inherit(
  source: ResumeSource,
  workspace: Pick<Workspace, 'spoolDir' | 'unpackProject'>,
  options: Options,
): Promise<Restored | null> {
  const { outputDir, signal } = options;
  const scratch = join(workspace.spoolDir, 'inherited');
  const [project, checkpoint] = [join(scratch, 'project'), join(scratch, 'checkpoint')];
  try {
    await mkdir(project, { recursive: true });
    if (source.code) await workspace.unpackProject(source.code, project);
    const before = await describeProjectFiles(join(project, source.output_dir), signal);
    const restored = await restoreNewestIntact({
      ...options,
      jobId: source.job_id,
      candidates: [source.checkpoint_id],
      outputDir: checkpoint,
      projectFiles: before,
    });
    if (!restored) return null;
    const moved = await moveWritten(checkpoint, outputDir, restored.written, {
      before,
      now: options.projectFiles,
    });
    const listing = await listFolder(outputDir, { signal });
    const written = [...moved]
      .flatMap((path) => listing.get(path) ?? [])
      .filter(({ type }) => type === 'file');
    return {
      ...restored,
      checkpointId: `${source.job_id}:${source.checkpoint_id}`,
      written,
      latestCheckpointFolder: await latestCheckpointFolder(listing, written),
      // This job's checkpoints must not refer to packs that go with the other job.
      stored: new Map(),
    };
  } finally {
    await removeTree(scratch);
  }
}
