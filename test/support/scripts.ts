import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { tempFolder } from './temp-folder.js';

/** A file that a script waits for, or makes, so that a test decides what happens when. Not visible in a sandbox. */
export class Gate {
  readonly path = join(tempFolder(), 'gate');
  /** One line of Python that waits until the gate is open. */
  readonly wait =
    `while not __import__("os").path.exists(${JSON.stringify(this.path)}): __import__("time").sleep(0.01)`;
  readonly openFromPython = `open(${JSON.stringify(this.path)}, "w").close()`;

  get isOpen(): boolean {
    return existsSync(this.path);
  }

  open(): void {
    writeFileSync(this.path, '');
  }
}

interface Counting {
  steps: number;
  stepSeconds?: number;
  /** After saving this step, it prints its pid and waits for the gate. */
  holdAt?: number;
  gate?: Gate;
}

/** Adds up 1 to `steps`, saving after each. Its result is `{count, total}`, whatever happens to its workers. */
export function countingJob({ steps, stepSeconds = 0, holdAt = -1, gate }: Counting): JobRequest {
  return {
    training_script: `
import json, os, time
os.chdir(os.environ["OUTPUT_DIR"])
state = json.load(open("state.json")) if os.path.exists("state.json") else {"count": 0, "total": 0}
print("starting at", state["count"])
while state["count"] < ${steps}:
    if state["count"] == ${holdAt}:
        print("holding in process", os.getpid())
        ${gate?.wait ?? 'pass'}
    time.sleep(${stepSeconds})
    state = {"count": state["count"] + 1, "total": state["total"] + state["count"] + 1}
    with open("state.json", "w") as file:
        json.dump(state, file)
    print("step", state["count"])
with open("result.json", "w") as file:
    json.dump(state, file)
`,
    checkpoint_interval_seconds: 0.5,
  };
}
