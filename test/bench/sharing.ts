import { dispatch } from '../../functions/events/dispatch.js';
import { settleAttempt } from '../../functions/state/attempts/settle-attempt.js';
import { BUNDLES } from '../../shared/contracts/abilities.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { BORROWERS, stepsIn } from '../support/borrowers.js';
import { fakeGpus } from '../support/fake-gpus.js';
import { startHandlerRig } from '../support/handler-rig.js';
import { gpusOf, profileWith, SimulatedWorker } from '../support/simulated-worker.js';
import { until } from '../support/until.js';
import {
  completed,
  median,
  onCluster,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  timed,
  wallClock,
} from './figures.js';
import { queueInRedis } from './queued-jobs.js';

const USERS = 100;

/** Gives a function that frees some slots, and times the dispatch that fills them. */
async function queueFor(users: number, queued: number) {
  const rig = await startHandlerRig({}, ['--appendfsync', 'always']);
  const model = await rig.submit({ gpus: 1 });
  const { spec } = (await rig.call('GET /jobs/{id}/request', { id: model })).json;
  await rig.call('DELETE /jobs/{id}', { id: model });
  for (let user = 0; user < users; user++)
    await rig.call('PUT /users/{name}', { id: `user${user}`, body: { max_gpus: 64, max_priority: 0 } });
  await queueInRedis(rig.redis, queued, (n) => ({ owner: `user${n % users}`, spec }));

  const machine = profileWith({ gpus: gpusOf(...Array(8).fill(24)), slots: 8, abilities: [BUNDLES] });
  const worker = await new SimulatedWorker(rig.redis, 'node', machine).join(rig.deps.wakeUps);
  const events = new QueueEvents(rig.redis, rig.deps.log);
  const deps = { ...rig.deps, events };
  return {
    async refill(slots: number): Promise<number> {
      await worker.takeAssignments();
      for (const attempt of [...worker.running.values()].slice(0, slots)) {
        await worker.finish(attempt, { kind: 'completed' });
        await settleAttempt(rig.redis, { job_id: attempt.job_id, fence: attempt.fence });
      }
      return timed(() => dispatch({}, deps));
    },
    list: () => timed(() => rig.call('GET /jobs')),
    stop: rig.stop,
  };
}

export async function fairDispatch({ queued }: { queued: number }) {
  const labs = [await queueFor(1, queued), await queueFor(USERS, queued)];
  const compare = async (what: string, rounds: number, measure: (lab) => Promise<number>, most?: number) => {
    const pairs = await repeat(rounds, async () => [await measure(labs[0]), await measure(labs[1])]);
    const [one, many] = [0, 1].map((side) => pairs.slice(rounds / 2).map((pair) => pair[side]));
    const ratio = median(many) / median(one);
    const figure = `${spread(many, 'ms')} with ${USERS} users, ${spread(one, 'ms')} with one; ${rounded(ratio)}x`;
    report(`${what}, ${queued} jobs queued`, figure, most && `${most}x`, ratio <= most);
  };
  await compare('A dispatch that fills 1 slot', 600, (lab) => lab.refill(1), 2);
  await compare('A dispatch that fills 8 slots', 200, (lab) => lab.refill(8), 2);
  await compare('A page of 100 jobs with their places', 20, (lab) => lab.list());
  await Promise.all(labs.map((lab) => lab.stop()));
}

export function preemption() {
  return onCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } }, async (cluster) => {
    const [owner, borrower] = [await withNewToken(cluster, 'speech'), await withNewToken(cluster, 'vision')];
    await cluster.ok('PUT', '/users/speech', { guaranteed_gpus: 1 });
    await cluster.startWorker({ env: fakeGpus([{ name: 'NVIDIA L4', totalMib: 23_034 }]).env });
    for (const [way, training_script] of Object.entries(BORROWERS)) {
      const id = await borrower.submit({ training_script, gpus: 1 });
      const untilTraining = (epoch: number) =>
        until(
          async () => stepsIn((await borrower.logs(id)).split(`Attempt ${epoch} `)[1] ?? '').length > 20,
          'steps',
        );
      const seconds = await repeat(7, async (round) => {
        await untilTraining(round + 1);
        const submittedAt = wallClock();
        const own = await owner.submit({ training_script: 'import time; print("at", time.time())', gpus: 1 });
        await completed(cluster, own);
        return (stamps(await owner.logs(own), 'at')[0] - submittedAt) / 1000;
      });
      await untilTraining(8);
      await borrower.ok('DELETE', `/jobs/${id}`);
      const steps = stepsIn(await borrower.logs(id));
      const repeated = steps.length - new Set(steps).size;
      report(
        `From submit to the owner's first line, past a borrower that heeds ${way}`,
        spread(seconds, 's'),
        '5 s',
        median(seconds) <= 5,
      );
      report('Steps that it repeated in 7 pre-emptions', String(repeated), '0', repeated === 0);
    }
  });
}
