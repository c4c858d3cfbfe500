import assert from 'node:assert/strict';
import type { JobHandle } from '../../shared/client/job-handle.js';
import type { Job } from '../../shared/contracts/job.js';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { assertCountIsExact, countingRequest, STEP_SECONDS } from './counting.js';
import { flushRedis, inflict, WIPES, WORKER_DEATHS } from './faults.js';
import type { Random } from './random.js';
import type { Rig } from './rig.js';
import { PATIENCE_SECONDS, type Scenario } from './scenario.js';

const MODULUS = 1_000_003;
const GRAPH_SIZE = 10;

// Each input is read twice: from the dependency's files, and from its result.
const SCRIPT = `
import json, os, sys, time
config, value = json.loads(os.environ["TRAINING_CONFIG"]), 0
inputs = os.environ.get("INPUTS_DIR")
for job in json.load(open(inputs + "/jobs.json")) if config["inputs"] else []:
    from_file = int(open(f"{inputs}/{job['job_id']}/value").read())
    assert from_file == job["result"], (from_file, job)
    value += from_file * job["config"]["weight"]
time.sleep(config["seconds"])
if config["fails"]: sys.exit("fails on purpose")
for name in ("value", "result.json"):
    with open(os.environ["OUTPUT_DIR"] + "/" + name, "w") as file: file.write(str((value + config["salt"]) % ${MODULUS}))
`;

interface Vertex {
  /** Positions of earlier vertices. */
  inputs: number[];
  salt: number;
  weight: number;
  seconds: number;
  fails: boolean;
}

type Answer = number | 'script_failed' | 'dependency_failed';

function randomGraph(random: Random): Vertex[] {
  return Array.from({ length: GRAPH_SIZE }, (_, position) => ({
    inputs: random.shuffled([...Array(position).keys()]).slice(0, random.whole(0, 3)),
    salt: random.whole(0, MODULUS),
    weight: random.whole(2, 1000),
    seconds: random.between(0, 0.5),
    fails: random.chance(0.05),
  }));
}

function solve(graph: Vertex[]): Answer[] {
  const answers: Answer[] = [];
  for (const { inputs, salt, fails } of graph) {
    const sum = inputs.reduce(
      (total, input) => total + Number(answers[input]) * Number(graph[input]?.weight),
      salt,
    );
    answers.push(Number.isNaN(sum) ? 'dependency_failed' : fails ? 'script_failed' : sum % MODULUS);
  }
  return answers;
}

/** The first vertices go as one batch, and the rest one by one. */
async function submitGraph(rig: Rig, graph: Vertex[], batched: number): Promise<JobHandle[]> {
  const request = (vertex: Vertex, depends_on: (string | number)[]): JobRequest => ({
    training_script: SCRIPT,
    training_config_json: { ...vertex },
    env: rig.marker,
    depends_on,
  });
  const handles = await rig.client.submitAll(
    graph.slice(0, batched).map((vertex) => request(vertex, vertex.inputs)),
  );
  for (const vertex of graph.slice(batched)) {
    const ids = vertex.inputs.map((input) => String(handles[input]?.id));
    handles.push(await rig.client.submit(request(vertex, ids)));
  }
  return handles;
}

function answerOf(job: Job): unknown {
  return job.state === 'COMPLETED' ? job.result : (job.error_code ?? job.state);
}

export async function runGraph(rig: Rig, random: Random): Promise<Job[]> {
  const graph = randomGraph(random);
  const handles = await submitGraph(rig, graph, random.whole(0, GRAPH_SIZE));
  const jobs = await Promise.all(handles.map((handle) => handle.wait({ timeoutSeconds: PATIENCE_SECONDS })));
  for (const [position, answer] of solve(graph).entries()) {
    const job = jobs[position] as Job;
    assert.equal(answerOf(job), answer, JSON.stringify(job));
    if (job.error !== null) assert.match(job.error, /fails on purpose/);
  }
  return jobs;
}

/** Random job graphs beside one long stateful job, while control planes are killed and Redis is wiped. */
export const graph: Scenario = async ({ rig, random, over, seconds }) => {
  const steps = Math.ceil((seconds * 0.5) / STEP_SECONDS);
  const long = await rig.client.submit({ ...countingRequest(rig, steps, random), priority: 1 });
  const jobs: Job[] = [];
  const runGraphs = async (own: Random) => {
    for (let number = 0; !over.aborted; number++) jobs.push(...(await runGraph(rig, own.fork(number))));
  };
  const [counted] = await Promise.all([
    long.wait({ timeoutSeconds: seconds + PATIENCE_SECONDS }),
    inflict(rig, random.fork('wipes'), { faults: WIPES, nodes: [], longestCalmMs: 6000 }, over),
    inflict(
      rig,
      random.fork('deaths'),
      { faults: WORKER_DEATHS, nodes: rig.nodes, longestCalmMs: 3000 },
      over,
    ),
    runGraphs(random.fork('graphs 0')),
    runGraphs(random.fork('graphs 1')),
  ]);
  assertCountIsExact(counted, steps);
  rig.count('depends_on, in a random graph', jobs);
  rig.count('counter', [counted]);
  jobs.push(counted);

  await rig.assertAtRest();
  await flushRedis(rig);
  // A job that the client saw end has not changed since, and the store alone can bring it back.
  for (const job of jobs) {
    const now = await rig.client.job(job.job_id).wait({ timeoutSeconds: PATIENCE_SECONDS });
    assert.deepEqual(answerOf(now), answerOf(job), JSON.stringify([job, now]));
  }
  assert.equal((await rig.client.jobs()).length, jobs.length, 'a retried submission made a second job');
};
