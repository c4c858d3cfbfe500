import { execFileSync } from 'node:child_process';
import { readdirSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inspect } from '../../workers/checkpoint/detect/file-formats.js';
import { look } from '../../workers/checkpoint/files/listing.js';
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
`;

test("the frameworks' own files pass when whole, and show it when cut short if their format can", async () => {
  const folder = tempFolder();
  execFileSync(await frameworksPython(), ['-c', SAVE_EVERY_WAY], {
    cwd: folder,
    env: { ...process.env, ...QUIET_CPU },
  });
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
