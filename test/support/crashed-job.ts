import type { Api } from './api.js';
import { Gate } from './scripts.js';

/** Runs a job that commits "whole 1" and "whole 2" as its model, and crashes when it has written "half". */
export async function crashInThirdSave(api: Api) {
  const gates = [new Gate(), new Gate()];
  const saves = gates.map(
    (gate, index) => `model.write_text("whole ${index + 1}")\ncommit.touch()\n${gate.wait}`,
  );
  const id = await api.submit({
    checkpoint_mode: 'explicit',
    training_script: `
import os, pathlib
model, commit = pathlib.Path("output/model"), pathlib.Path(os.environ["BATON_COMMIT_FILE"])
if "BATON_RESUMED" not in os.environ:
${saves.join('\n').replace(/^/gm, '    ')}
model.write_text("half")
raise RuntimeError("in mid-save")`,
  });
  const ids: string[] = [];
  for (const gate of gates) {
    const job = await api.untilJob(id, ({ checkpoint }) => checkpoint && !ids.includes(checkpoint.id));
    ids.push(job.checkpoint.id);
    gate.open();
  }
  await api.untilJob(id, 'FAILED');
  const [older, newer] = ids;
  return { id, older, newer };
}
