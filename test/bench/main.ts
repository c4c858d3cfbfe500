// npm run bench -- [benchmark...] [--minutes 10] [--plot goodput.svg] [--queued 100000]
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { autoResumeCost, trainerGoodput } from './auto-resume.js';
import { batch } from './batch.js';
import { changedTensors } from './changed-tensors.js';
import { artifact, changedFiles, idleWatch } from './checkpoints.js';
import { distantWorker, joinedMemory } from './distant-worker.js';
import { lockedStart } from './environment.js';
import { fleet } from './fleet.js';
import { goodput } from './goodput.js';
import { largeDataset } from './large-dataset.js';
import { curves, numberFlood } from './metrics.js';
import { frozenNode, nodeRecovery } from './node-recovery.js';
import { cliStart, idle, latency, throughput } from './overhead.js';
import { peers } from './peers.js';
import { pools } from './pools.js';
import { droppedConnection, recovery } from './recovery.js';
import { redisRestart } from './redis-restart.js';
import { returningJob } from './return.js';
import { fairDispatch, preemption } from './sharing.js';
import { stalledFollowers } from './stalled-clients.js';
import { largeCheckpoint, largeLog, slowdown, transfer } from './transfer.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const BENCHMARKS = {
  latency,
  throughput,
  peers,
  recovery,
  'node-recovery': nodeRecovery,
  'frozen-node': frozenNode,
  'dropped-connection': droppedConnection,
  'redis-restart': redisRestart,
  idle,
  transfer,
  'distant-worker': distantWorker,
  return: returningJob,
  'joined-memory': joinedMemory,
  slowdown,
  'large-checkpoint': largeCheckpoint,
  'large-log': largeLog,
  curves,
  'number-flood': numberFlood,
  'stalled-followers': stalledFollowers,
  fleet,
  batch,
  'fair-dispatch': fairDispatch,
  preemption,
  pools,
  goodput,
  'trainer-goodput': trainerGoodput,
  'auto-resume-cost': autoResumeCost,
  'large-dataset': largeDataset,
  'changed-files': changedFiles,
  'changed-tensors': changedTensors,
  'idle-watch': idleWatch,
  artifact,
  'cli-start': cliStart,
  'locked-start': lockedStart,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    minutes: { type: 'string', default: '10' },
    queued: { type: 'string', default: '100000' },
    plot: { type: 'string' },
  },
});
const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`There is no benchmark ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}`);
  process.exit(2);
}

console.log(
  `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
);
let failed = false;
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  await BENCHMARKS[name]({
    minutes: Number(values.minutes),
    queued: Number(values.queued),
    plot: values.plot,
  }).catch((error) => {
    failed = true;
    console.error(`${name} could not be measured:`, error);
  });
}
process.exit(failed ? 1 : 0);
