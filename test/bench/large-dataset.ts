import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { MIB } from '../../shared/runtime/units.js';
import { completed, memoryMib, onCluster, reportGrowth, timed } from './figures.js';

function* noise(mib: number): Generator<Buffer> {
  const block = randomBytes(MIB);
  for (let sent = 0; sent < mib; sent++) yield block;
}

export function largeDataset() {
  return onCluster({}, async (cluster) => {
    async function measure(mib: number) {
      const id = await cluster.submit({
        training_script: `import os; assert os.path.getsize(os.environ["DATASET_PATH"]) == ${mib * MIB}`,
        dataset_type: 'object_store',
      });
      const upload = request(`${cluster.url}/jobs/${id}/upload?filename=set.bin`, {
        method: 'POST',
        headers: { 'content-length': mib * MIB },
      });
      const uploadMs = await timed(() =>
        Promise.all([pipeline(noise(mib), upload), once(upload, 'response')]),
      );
      return {
        'seconds to upload': uploadMs / 1000,
        'seconds to fetch': (await timed(() => completed(cluster, id))) / 1000,
        "worker's peak MiB": memoryMib(cluster.workerProcesses[0].pid, 'VmHWM'),
        "serve's peak MiB": memoryMib(cluster.serveProcesses[0].pid, 'VmHWM'),
      };
    }
    reportGrowth('Dataset of 500 and of 5,000 MiB', await measure(500), await measure(5000));
  });
}
