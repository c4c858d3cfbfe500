import type { Cluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';

/** Python for scripts that work in their output folder. `commit` has the folder checkpointed at once. */
export const PRELUDE = `
import os, sys, time
os.chdir(os.environ["OUTPUT_DIR"])
again = "BATON_RESUMED" in os.environ
def save(path, size=50_000):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file: file.write(os.urandom(size))
def load(path):
    with open(path, "rb") as file: return file.read()
def commit():
    open(os.environ["BATON_COMMIT_FILE"], "w").close()
    while os.path.exists(os.environ["BATON_COMMIT_FILE"]): time.sleep(0.01)
def hold():
    print("holding in attempt", os.environ["BATON_EPOCH"])
    time.sleep(3600)
`;

/** Submits a folder of these files with `baton submit`. Gives the job's id. */
export async function submitProject(
  cluster: Cluster,
  files: Record<string, string>,
  ...args: string[]
): Promise<string> {
  const command = args.includes('--') ? [] : ['--', 'python', 'train.py'];
  const { code, stdout, stderr } = await cluster.cli(['submit', tempFolder(files), ...args, ...command]);
  if (code !== 0) throw new Error(stderr);
  return stdout.trim();
}
