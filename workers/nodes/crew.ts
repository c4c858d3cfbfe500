import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Settings } from '../../shared/config/settings.js';
import type { MeetingPoint, Member, Unreachable } from '../../shared/contracts/members.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { Doorbell, pause, unlessAborted } from '../../shared/runtime/waiting.js';
import { addressAmong } from './addresses.js';
import { Door, type DoorAddress, enter, knock } from './door.js';
import { PeerLink } from './peer-link.js';
import { type Remote, remote, Services } from './services.js';

const REPEAT_POINT_MS = 500;
const MOST_PAIRS_NAMED = 3;

export interface CrewOptions {
  members: Member[];
  rank: number;
  settings: Pick<Settings, 'connectTimeoutMs' | 'minLeaseMs' | 'leaseMs'>;
  /** Through the control plane: leaves rank 0's meeting point, or asks for it. */
  meet(point: MeetingPoint | undefined, signal: AbortSignal): Promise<MeetingPoint | undefined>;
}

interface Failure extends Unreachable {
  why: string;
}

export class MembersUnreachable extends Error {
  override name = 'MembersUnreachable';
  readonly pairs: Unreachable[];

  constructor(failures: Failure[]) {
    const more = failures.length > MOST_PAIRS_NAMED ? `; and ${failures.length - MOST_PAIRS_NAMED} more` : '';
    const named = failures.slice(0, MOST_PAIRS_NAMED).map(({ why }) => why);
    super(named.join('; ') + more);
    this.pairs = failures.map(({ from, to }) => ({ from, to }));
  }
}

interface Meeting {
  door(): DoorAddress;
  /** Tries the door of every other member. */
  reach(doors: DoorAddress[]): Promise<Failure[]>;
}

/** One member's connections to the others of its attempt. Rank 0 has a link to each, and is the only one that asks. */
export class Crew {
  readonly rank: number;
  readonly size: number;
  /** Called for each link that breaks. */
  onLoss: (rank: number, cause: string) => void = () => {};
  private readonly services = new Services();
  private readonly links = new Map<number, PeerLink>();
  private readonly startedAt = performance.now();
  private door: Door | undefined;
  private isClosed = false;

  constructor(private readonly options: CrewOptions) {
    this.rank = options.rank;
    this.size = options.members.length;
  }

  /** For another member than rank 0: whether rank 0 has ever known of it. */
  get hasMet(): boolean {
    return this.links.size > 0;
  }

  get isWhole(): boolean {
    return [...this.links.values()].every(({ broken }) => !broken.aborted);
  }

  nameOf(rank: number): string {
    return `node ${rank} (${this.options.members[rank]?.worker_id})`;
  }

  offer<Service extends object>(name: string, service: Service): void {
    this.services.offer(name, service);
  }

  stopOffering(): void {
    this.services.stopOffering();
  }

  /** For rank 0: that service of every member, by rank. A call to one that has not come, or is lost, throws. */
  servicesNamed<Service>(name: string): Remote<Service>[] {
    return this.options.members.map(({ rank }) =>
      remote(name, async (...args) => {
        const ask = rank === this.rank ? this.services.answer : this.links.get(rank)?.ask;
        if (!ask) throw new Error('it has not come');
        const answer = await ask(...args);
        return 'error' in answer ? { error: `on ${this.nameOf(rank)}, ${answer.error}` } : answer;
      }),
    );
  }

  /** For rank 0: waits for the others, and checks that each can reach each. Returns their addresses. */
  async gather(onArrival: (rank: number) => void, signal: AbortSignal): Promise<string[]> {
    const key = randomBytes(24).toString('hex');
    const arrivals = new Doorbell();
    const door = await this.openDoor(key, (rank, socket) => {
      if (!(rank > 0 && rank < this.size) || this.links.has(rank)) return void socket.destroy();
      this.addLink(rank, socket);
      onArrival(rank);
      arrivals.ring();
    });
    while (this.links.size < this.size - 1) {
      await this.options.meet({ ...door.at, key }, signal);
      if (this.links.size < this.size - 1) await arrivals.wait(REPEAT_POINT_MS, signal);
      signal.throwIfAborted();
    }
    const all = this.servicesNamed<Meeting>('meeting');
    const doors = await unlessAborted(Promise.all(all.map((member) => member.door())), signal);
    const failures = await unlessAborted(Promise.all(all.map((member) => member.reach(doors))), signal);
    if (failures.flat().length > 0) throw new MembersUnreachable(failures.flat());
    return doors.map(({ address }) => address);
  }

  /** For the others. */
  async join(signal: AbortSignal): Promise<void> {
    let point = await this.options.meet(undefined, signal);
    for (let waitMs = 10; !point; waitMs = Math.min(1.5 * waitMs, REPEAT_POINT_MS)) {
      await pause(waitMs, signal);
      point = await this.options.meet(undefined, signal);
    }
    await this.openDoor(point.key, (_, socket) => socket.destroy());
    const reached = await this.tryDoor(point, point.key, 0);
    if ('why' in reached) throw new MembersUnreachable([reached]);
    enter(reached, point.key, this.rank);
    this.addLink(0, reached);
  }

  /** Once all have been reached, nobody else is let in. */
  closeDoor(): void {
    this.door?.close();
  }

  close(): void {
    this.isClosed = true;
    this.closeDoor();
    for (const link of this.links.values()) link.close();
  }

  private async openDoor(key: string, admit: (rank: number, socket: Socket) => void): Promise<Door> {
    const { members, rank } = this.options;
    const offered = members.map(({ address }) => address);
    const address = await addressAmong(offered[rank] ?? '', offered.toSpliced(rank, 1));
    const door = await Door.open({ address, key, rank }, admit).catch((error) => {
      const why = `${this.nameOf(rank)} cannot listen on its address ${address}: ${messageOf(error)}`;
      const others = members.filter((member) => member.rank !== rank);
      throw new MembersUnreachable(others.map((other) => ({ from: other.rank, to: rank, why })));
    });
    this.door = door;
    if (this.isClosed) door.close();
    const reach = async (doors: DoorAddress[]): Promise<Failure[]> => {
      const tries = doors.map((at, to) => (to === rank ? undefined : this.tryDoor(at, key, to)));
      return (await Promise.all(tries)).flatMap((reached) => {
        if (reached && 'why' in reached) return [reached];
        reached?.destroy();
        return [];
      });
    };
    this.offer<Meeting>('meeting', { door: () => door.at, reach });
    return door;
  }

  private tryDoor(at: DoorAddress, key: string, to: number): Promise<Socket | Failure> {
    return knock({ ...at, key, rank: to }, this.options.settings.connectTimeoutMs).catch((error) => ({
      ...{ from: this.rank, to },
      why: `${this.nameOf(this.rank)} cannot reach ${this.nameOf(to)} at ${at.address}, port ${at.port}: ${messageOf(error)}`,
    }));
  }

  private addLink(rank: number, socket: Socket): void {
    const { minLeaseMs, leaseMs } = this.options.settings;
    // As with a lease: the more a move would throw away, the more patience.
    const patienceMs = (): number =>
      Math.max(minLeaseMs, Math.min((performance.now() - this.startedAt) / 10, leaseMs));
    const link = new PeerLink(socket, this.services.answer, patienceMs);
    link.broken.addEventListener('abort', () => {
      if (!this.isClosed) this.onLoss(rank, messageOf(link.broken.reason));
    });
    this.links.set(rank, link);
    if (this.isClosed) link.close();
  }
}
