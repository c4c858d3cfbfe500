import { expect } from 'vitest';
import { sha256Hex } from '../../shared/contracts/ids.js';
import type { Api } from '../support/api.js';
import { tarOf } from '../support/archives.js';

// Requests that the first release accepts. Give them no newer field.

const PROJECT = tarOf({
  'train.py': `
import json, os
result = {"dataset": open(os.environ["DATASET_PATH"]).read(), "config": json.loads(os.environ["TRAINING_CONFIG"])}
json.dump({**result, "mode": os.environ["MODE"]}, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`,
});
export const PROJECT_RESULT = { dataset: 'a,b\n1,2\n', config: { lr: 0.001 }, mode: 'quick' };
export const PROJECT_BLOB = `/blobs/${sha256Hex(PROJECT)}?filename=project.tgz`;

/** Uploads a project, and gives a request for it. The job waits for `uploadDataset`, and gives PROJECT_RESULT. */
export async function projectJob(api: Api) {
  expect(await api.fetch(PROJECT_BLOB, { method: 'PUT', body: PROJECT })).toMatchObject({ ok: true });
  return {
    code_ref: `sha256:${sha256Hex(PROJECT)}`,
    command: ['python', 'train.py'],
    dataset_type: 'object_store' as const,
    training_config_json: PROJECT_RESULT.config,
    env: { MODE: PROJECT_RESULT.mode },
  };
}

export async function uploadDataset(api: Api, id: string): Promise<void> {
  const upload = { method: 'POST', body: PROJECT_RESULT.dataset };
  expect(await api.fetch(`/jobs/${id}/upload?filename=data.csv`, upload)).toMatchObject({ ok: true });
}

/** Leaves each kind of entry that a checkpoint can hold, and a result too large for Redis. */
export const MANY_FILES = `
import json, os, sys
os.chdir(os.environ["OUTPUT_DIR"])
os.makedirs("shards/empty")
for n in range(300): open(f"shards/{n}-é.txt", "w", encoding="utf8").write(str(n) * n)
open("weights.bin", "wb").write(os.urandom(20 << 20))
os.chmod("weights.bin", 0o755)
os.symlink("weights.bin", "latest")
json.dump({"losses": list(range(1000))}, open("result.json", "w"))
print("naïve ✓")
for step in (1, 2): print(f"step={step} loss={1 / step}")
print("a warning", file=sys.stderr)`;

/** Prints its secret, and gives it backwards, which is not masked. */
export const SECRET_JOB = {
  training_script: `
import json, os
print("the key is", os.environ["API_KEY"])
json.dump(os.environ["API_KEY"][::-1], open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`,
  secrets: { API_KEY: 'top-secret' },
};
export const SECRET_RESULT = 'terces-pot';

/** Copies the output of one of its dependencies, and so has the same result. */
export function copyingJob(source: string, ...otherDependencies: string[]) {
  return {
    training_script: `
import os, shutil
shutil.copytree(os.environ["INPUTS_DIR"] + "/${source}", os.environ["OUTPUT_DIR"], symlinks=True, dirs_exist_ok=True)`,
    depends_on: [source, ...otherDependencies],
  };
}
