import { reservePort } from '../../infra/local/ports.js';
import { LocalPools } from '../support/local-pool.js';
import { until } from '../support/until.js';
import {
  completed,
  median,
  onCluster,
  PYTHON,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  wallClock,
} from './figures.js';

/** From a submission to its pool's `start`, and to the script on a machine that is only a process. */
export async function pools() {
  const { port } = await reservePort();
  const definition = { max: 1, idle_seconds: 0, env: { BATON_PYTHON: PYTHON } };
  const local = new LocalPools([definition], { joinUrl: `http://127.0.0.1:${port}`, workers: true });
  local.write('start.hook', 'date "+start %s.%N" > started');
  const samples = await onCluster(
    { serves: 0, workers: 0, env: { BATON_POOLS_FILE: local.file } },
    async (cluster) => {
      await cluster.startServe({ port });
      return repeat(10, async () => {
        const submitted = wallClock();
        const id = await cluster.submit('import time; print("ran", time.time())');
        await completed(cluster, id);
        const [started] = stamps(local.read('started'), 'start');
        const [ran] = stamps(await cluster.logs(id), 'ran');
        await until(
          async () => (await cluster.json('GET', '/pools')).pools[0].machines.length === 0,
          'it to be stopped',
        );
        return { toStart: (started - submitted) / 1000, toScript: (ran - submitted) / 1000 };
      });
    },
  ).finally(() => local.killWorkers());
  const toStart = samples.map((each) => each.toStart);
  const toScript = samples.map((each) => each.toScript);
  const share = rounded(median(toStart) / median(toScript));
  report('submit to start', spread(toStart, 's'), '5 s', Math.max(...toStart) <= 5);
  report('submit to the script', `${spread(toScript, 's')}; the wait for start is ${share} of it`);
}
