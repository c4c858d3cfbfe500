import { hostname } from 'node:os';
import type { Settings } from '../../shared/config/settings.js';
import { CHECKPOINT_FORMAT } from '../../shared/contracts/abilities.js';
import type { LaunchTerms } from '../../shared/contracts/launch.js';
import { type ControlLink, parseMessage } from '../../shared/protocol/control-link.js';
import { Offer } from '../../shared/protocol/heartbeat.js';
import { messageOf, Outage, UserError } from '../../shared/runtime/errors.js';
import { limitHeapGrowth } from '../../shared/runtime/heap.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { outlastOutage, pause, unlessAborted } from '../../shared/runtime/waiting.js';
import { openNodeRuntime } from '../attempt/workspace/node-runtime.js';
import { leaveInTime } from '../leaving/leave-in-time.js';
import type { LeavingRules } from '../leaving/leaving-rules.js';
import type { StoreAccess } from '../link/store-access.js';
import { WayIn } from '../way-in/way-in.js';
import { Agent, type Departure } from './agent.js';
import { chooseIdentity } from './identity.js';
import { AddressTowardsHead } from './own-address.js';
import { dropUselessOutputs } from './useless-outputs.js';
import { VERSION } from './version.js';

export interface Connection {
  link: ControlLink;
  storeAccess: StoreAccess;
  /** What of the store lies on this machine, and must stay out of the sandbox. */
  hiddenPaths: string[];
  /** Where its connection goes first: to the API, a proxy in front of it, Redis or its Sentinels. */
  headHosts: string[];
  /** For a worker that a pool has launched. */
  terms?: LaunchTerms | undefined;
}

interface WorkerOptions {
  connection: Connection;
  settings: Settings;
  log: Logger;
  /** That of `--address`. */
  address?: string | undefined;
  gpus?: number[];
  shareGpus?: boolean;
  labels: Record<string, string>;
  mounts: string[];
  requireApproval: boolean;
  /** The shell command of `--available-when`. */
  availableWhen?: string | undefined;
  /** Never visible in the sandbox. */
  hiddenPaths?: string[];
  leaving: LeavingRules;
}

export interface RunningWorker {
  id: string;
  drain(): void;
  finished: Promise<Departure>;
}

const BEATS_PER_ADDRESS_CHECK = 5;
const BEATS_PER_OUTPUT_CHECK = 30;

/** Jobs were matched to a launched worker by its pool's labels, so its own cannot replace them. */
function withTerms(options: WorkerOptions): WorkerOptions {
  const { connection, settings, labels } = options;
  const { terms } = connection;
  if (!terms) return options;
  return {
    ...options,
    settings: { ...settings, workerId: terms.worker_id, slots: settings.slots ?? terms.slots },
    labels: { ...labels, ...terms.labels },
  };
}

/** Refuses labels and mounts that break the protocol, since every heartbeat would be refused for them. */
function checkFlags({ labels, mounts }: WorkerOptions): void {
  try {
    parseMessage(Offer.pick({ labels: true, mounts: true }), 'heartbeat', { labels, mounts });
  } catch (error) {
    throw new UserError(`Check --label and --mount: ${messageOf(error)}`);
  }
}

/** Waits for the control plane, and returns this process's pass. */
async function sayHello(link: ControlLink, worker_id: string, log: Logger): Promise<string> {
  let told = '';
  const tell = ({ message }: Error): void => {
    if (message !== told) log.warn({ cause: message }, 'this worker cannot register yet; retrying');
    told = message;
  };
  const ask = async (): Promise<string> => {
    const reply = await link.hello({ worker_id });
    if (reply.status === 'id_taken') throw new UserError(reply.why);
    // An older control plane could not serve this worker's checkpoints, and would give their jobs to workers that
    // cannot read them.
    if ((reply.checkpoint_format ?? 1) < CHECKPOINT_FORMAT)
      throw new Outage(
        'The control plane runs an older Baton than this worker. Upgrade the control plane first.',
      );
    return reply.pass;
  };
  return outlastOutage(ask, link.dismissed, tell);
}

/** Gives a reader of the address that the worker offers now. */
async function trackAddress(
  { address, connection, settings }: WorkerOptions,
  signal: AbortSignal,
): Promise<() => string | undefined> {
  if (address) return () => address;
  const found = new AddressTowardsHead(connection.headHosts);
  await found.refresh();
  void (async () => {
    while (!signal.aborted) {
      await pause(settings.heartbeatMs * BEATS_PER_ADDRESS_CHECK, signal);
      await found.refresh();
    }
  })();
  return () => found.current;
}

/** Resolves once the worker has registered, which waits for the control plane. */
export async function startWorker(given: WorkerOptions): Promise<RunningWorker> {
  const options = withTerms(given);
  limitHeapGrowth();
  checkFlags(options);
  const { connection, settings, gpus, shareGpus, labels, mounts, availableWhen } = options;
  const { link, storeAccess } = connection;
  const { id, workDir } = await chooseIdentity(settings);
  const log = options.log.child({ worker_id: id });
  const hiddenPaths = [...connection.hiddenPaths, ...(options.hiddenPaths ?? [])];
  const runtime = await openNodeRuntime({ settings, log, workDir, gpus, shareGpus, mounts, hiddenPaths });
  const pass = await sayHello(link, id, log).catch((error) =>
    runtime.close().then(() => Promise.reject(error)),
  );

  const hangUp = new AbortController();
  const addressNow = await trackAddress(options, hangUp.signal);
  const offer = {
    hostname: hostname(),
    // The agent reads its offer for each heartbeat.
    get address() {
      return addressNow();
    },
    labels,
    mounts,
    require_approval: options.requireApproval,
    sandbox: runtime.sandbox,
    version: VERSION,
  };
  const refusal = new AbortController();
  const dismissed = AbortSignal.any([link.dismissed, refusal.signal]);
  const agent = new Agent({
    workerId: id,
    pass,
    settings,
    log,
    link,
    storeAccess,
    runtime,
    offer,
    availableWhen,
    // Only a worker that a pool launched leaves, since it costs money. Any other waits for the control plane to be
    // mended.
    onRefused: () =>
      connection.terms && refusal.abort(new UserError("The control plane has refused this worker's token.")),
  });
  dismissed.addEventListener('abort', () => agent.drain());
  const wayIn = new WayIn({
    ...{ link, log, requireApproval: options.requireApproval, stallTimeoutMs: settings.stallTimeoutMs },
    accessTo: (fence) => agent.accessTo(fence),
  });
  const events = link.connect(pass, hangUp.signal)[Symbol.asyncIterator]();
  // Dispatch passes over a worker that is not connected, so that comes before registering.
  const first = await unlessAborted(events.next(), link.dismissed);
  const listening = (async () => {
    for (let next = first; !next.done; next = await events.next()) {
      if (next.value.kind === 'assignment') agent.take(next.value.assignment);
      else if (next.value.kind === 'invitation') void wayIn.accept(next.value.invitation);
      else agent.beat();
    }
  })();
  await agent.start();
  log.info({ work_dir: workDir, gpus: runtime.hardware().gpus.length }, 'this worker has registered');
  const everyMs = settings.heartbeatMs * BEATS_PER_OUTPUT_CHECK;
  void dropUselessOutputs(runtime.outputs, { link, pass, everyMs }, hangUp.signal);
  void leaveInTime(options.leaving, { worker: agent, settings, log, signal: hangUp.signal });

  const finished = agent.finished.then(async (departure) => {
    hangUp.abort();
    await Promise.all([listening, runtime.close()]);
    wayIn.close();
    link.close();
    storeAccess.close();
    dismissed.throwIfAborted();
    return departure;
  });
  return { id, drain: () => agent.drain(), finished };
}
