import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../shared/config/settings.js';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { listSorted } from '../../shared/storage/objects.js';
import { openStore } from '../../shared/storage/open-store.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { tensor } from '../support/tensor-files.js';
import { until } from '../support/until.js';
import { ownCluster } from './support.js';

test("a node points to the blocks that the checkpoint has, and sends again those that went with another's deletion", async () => {
  const cluster = await ownCluster({ workers: 2, env: { BATON_SWEEP_SECONDS: '0.5' } });
  const store = await openStore(cluster.storeUrl, loadSettings({}), cluster.env);
  onTestFinished(() => store.close());
  const [stored, deleted] = [new Gate(), new Gate()];
  const script = `
import hashlib
save(f"old/{RANK}.json", 1)
if RANK == 1:
    for name in ("old/large", "kept"):
        with open(name, "wb") as file: file.write(hashlib.shake_128(name.encode()).digest(2 << 20))
commit()
${stored.wait}
if RANK == 0: shutil.rmtree("old")
save(f"{RANK}.json", 2)
commit()
${deleted.wait}
if RANK == 1:
    shutil.copy("old/large", "copy")
    shutil.copy("kept", "best")
barrier()`;
  const id = await cluster.submit(ranksJob(script, { checkpoint_mode: 'explicit', keep_checkpoints: 1 }));
  const untilLargePacks = (count: number) =>
    until(async () => {
      const objects = await listSorted(store, `jobs/${id}/checkpoints/`);
      return objects.filter(({ size }) => size > 2 << 20).length === count;
    }, `${count} packs of blocks`);
  await cluster.untilJob(id, (job) => job.checkpoint);
  await untilLargePacks(2);
  stored.open();
  await untilLargePacks(1);
  deleted.open();

  const { checkpoint } = await cluster.untilJob(id, 'COMPLETED');
  expect(checkpoint.uploaded_bytes / (2 << 20)).toBeCloseTo(1, 1);
  const { copy, best } = await cluster.artifact(id);
  expect([copy, best].map((bytes) => sha256Hex(bytes))).toEqual(
    ['old/large', 'kept'].map((name) => sha256Hex(tensor(name, 2 << 20))),
  );
});
