import { delimiter, join } from 'node:path';
import { AUTO_SAVES_FOLDER } from '../../checkpoint/detect/auto-saves.js';
import type { Variables } from '../../process/worker-variables.js';
import type { AttemptProcesses } from './attempt-processes.js';

// The module is loaded in two ways, since a command may set PYTHONPATH anew, or start a Python of its own choice.

function moduleFolder(processes: AttemptProcesses): string {
  return processes.seen(join(processes.launcher.toolsDir, 'frameworks'));
}

/** `python` is that of a virtual environment which only this attempt uses. */
export function addAutoResumeTo(
  python: string,
  processes: AttemptProcesses,
  variables: Variables,
): Promise<void> {
  const argv = [python, '-I', join(moduleFolder(processes), 'add_to_environment.py')];
  return processes.runStep('preparing auto_resume', { argv, variables });
}

export function withAutoResume(
  variables: Variables,
  processes: AttemptProcesses,
  outputDir: string,
  adoptedSave: string | undefined,
): Variables {
  return {
    ...variables,
    BATON_AUTO_RESUME_DIR: join(outputDir, AUTO_SAVES_FOLDER),
    ...(adoptedSave && { BATON_AUTO_RESUME_FROM: join(outputDir, adoptedSave) }),
    PYTHONPATH: [moduleFolder(processes), variables.PYTHONPATH].filter(Boolean).join(delimiter),
  };
}
