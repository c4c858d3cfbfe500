import { execFileSync } from 'node:child_process';
import { readdirSync, renameSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inspect } from '../../workers/checkpoint/detect/file-formats.js';
import { look } from '../../workers/checkpoint/files/listing.js';
import { directoryStore, Rig } from '../support/checkpoint-rig.js';
import { tempFolder } from '../support/temp-folder.js';
import { frameworksPython, QUIET_CPU } from './python.js';

/** Each file is named after what it should be taken for. */
const SAVE_EVERY_WAY = `
import json, pickle, h5py, numpy, safetensors.torch, torch
torch.manual_seed(0)
state = {"weight": torch.rand(300, 100), "bias": torch.rand(7).bfloat16()}
array = state["weight"].numpy()
torch.save(state, "zip.torch")
torch.save(state, "binary.old-torch", _use_new_zipfile_serialization=False)
safetensors.torch.save_file(state, "safetensors.torch", metadata={"format": "pt"})
numpy.savez_compressed(open("zip.numpy", "wb"), array)
numpy.save(open("npy.numbers", "wb"), array.T)
numpy.save(open("npy.words", "wb"), numpy.array(["één", "two"] * 500))
pickle.dump(list(range(1000, 1040)) * 100, open("pickle.list", "wb"))
json.dump({"losses": [float("nan")] * 1000}, open("json.nan", "w"), indent=2)
with h5py.File("binary.hdf5", "w") as file: file["weight"] = array

import os
os.chdir(os.environ["STEPS"])
model = torch.nn.Sequential(*(torch.nn.Linear(200, 200) for _ in range(40)))
for step in (9, 10):
    for layer in (3, 20): torch.nn.init.normal_(model[layer].weight)
    torch.save({"losses": [0.5] * 100 * step, "model": model.state_dict()}, f"step-{step}.pt")
    safetensors.torch.save_file(model.state_dict(), f"step-{step}.safetensors", metadata={"step": str(step)})
`;

const [folder, steps] = [tempFolder(), tempFolder()];
execFileSync(await frameworksPython(), ['-c', SAVE_EVERY_WAY], {
  cwd: folder,
  env: { ...process.env, ...QUIET_CPU, STEPS: steps },
});

test.each(['pt', 'safetensors'])(
  'of a %s file with a new name and a longer header, only the changed 5% are sent',
  async (ending) => {
    const { store } = await directoryStore();
    const first = await new Rig(store).prepare();
    renameSync(join(steps, `step-9.${ending}`), join(first.outputDir, 'model'));
    const second = await (await new Rig(store).resume([(await first.complete()).id])).prepare();
    renameSync(join(steps, `step-10.${ending}`), join(second.outputDir, 'model'));
    const { uploaded_bytes, bytes } = await second.complete();
    expect(uploaded_bytes / bytes).toSatisfy((share: number) => share > 0.049 && share < 0.07);
  },
);

test("the frameworks' own files pass when whole, and show it when cut short if their format can", async () => {
  const names = readdirSync(folder);
  expect(names).toHaveLength(9);
  for (const name of names) {
    const [format] = name.split('.');
    const { size } = statSync(join(folder, name));
    for (const length of [size, size - 30, size >> 1, 40]) {
      truncateSync(join(folder, name), length);
      const lacksEnd = length < size && format !== 'binary';
      expect(await inspect(folder, await look(folder, name)), `${name} at ${length}`).toEqual({
        format,
        lacksEnd,
      });
    }
  }
});
