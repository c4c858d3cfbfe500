import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

type Reply = [status: number, body?: string, headers?: Record<string, string>];

/** A cloud's metadata service on loopback, as its documentation describes it. Give `url` as BATON_NOTICE_URL. */
export abstract class MetadataMock {
  url = '';
  /** Each as "METHOD /path?query". */
  readonly requests: string[] = [];
  /** While it is set, every request gets this answer, or has its connection cut. */
  fault: Reply | 'cut' | undefined;
  /** How far its clock is ahead of the test's. */
  aheadMs = 0;
  private readonly server = createServer((request, response) => void this.serve(request, response));

  protected abstract answer(request: IncomingMessage, url: URL): Reply | Promise<Reply>;

  async start(): Promise<this> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    return this;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  protected timeIn(seconds: number): Date {
    return new Date(Date.now() + this.aheadMs + seconds * 1000);
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    this.requests.push(`${request.method} ${request.url}`);
    if (this.fault === 'cut') return void request.socket.destroy();
    const [status, body, headers] =
      this.fault ?? (await this.answer(request, new URL(request.url ?? '', this.url)));
    response.writeHead(status, { date: this.timeIn(0).toUTCString(), ...headers }).end(body);
  }
}

/** EC2, with IMDSv2 required. */
export class AwsMock extends MetadataMock {
  private readonly items = new Map<string, object>();
  private readonly tokens = new Set<unknown>();

  interrupt(action: string, inSeconds = 120): void {
    this.items.set('/latest/meta-data/spot/instance-action', { action, time: this.isoTimeIn(inSeconds) });
  }

  adviseRebalance(): void {
    this.items.set('/latest/meta-data/events/recommendations/rebalance', { noticeTime: this.isoTimeIn(0) });
  }

  /** As on the next machine. */
  forget(): void {
    this.items.clear();
  }

  expireTokens(): void {
    this.tokens.clear();
  }

  protected answer({ method, headers }: IncomingMessage, { pathname }: URL): Reply {
    if (pathname === '/latest/api/token') {
      const seconds = Number(headers['x-aws-ec2-metadata-token-ttl-seconds']);
      if (method !== 'PUT') return [405];
      if (!(seconds >= 1 && seconds <= 21_600)) return [400];
      const token = `AQAEA${this.requests.length}==`;
      this.tokens.add(token);
      return [200, token];
    }
    if (!this.tokens.has(headers['x-aws-ec2-metadata-token'])) return [401];
    const item = this.items.get(pathname);
    return item ? [200, JSON.stringify(item)] : [404, '<h1>404 - Not Found</h1>'];
  }

  private isoTimeIn(seconds: number): string {
    return this.timeIn(seconds).toISOString().replace(/\.\d+/, '');
  }
}

export class GcpMock extends MetadataMock {
  /** The requests that hang until a change. */
  readonly waiting: (() => void)[] = [];
  private value = 'FALSE';

  preempt(): void {
    this.value = 'TRUE';
    this.endWaits();
  }

  /** As when their `timeout_sec` is up. */
  endWaits(): void {
    for (const end of this.waiting.splice(0)) end();
  }

  protected async answer({ headers }: IncomingMessage, { pathname, searchParams }: URL): Promise<Reply> {
    if (headers['metadata-flavor'] !== 'Google') return [403];
    if (pathname !== '/computeMetadata/v1/instance/preempted') return [404];
    const isUpToDate = (searchParams.get('last_etag') ?? this.etag) === this.etag;
    if (searchParams.get('wait_for_change') === 'true' && isUpToDate)
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    return [200, this.value, { etag: this.etag, 'metadata-flavor': 'Google' }];
  }

  private get etag(): string {
    return Buffer.from(this.value).toString('hex');
  }
}

export class AzureMock extends MetadataMock {
  readonly name = 'Trainers_3';
  private readonly events: object[] = [];

  /** Without `inSeconds`, the event has started. */
  schedule(EventType: string, inSeconds?: number, Resources = [this.name]): void {
    this.events.push({
      ...{ EventId: crypto.randomUUID(), EventType, ResourceType: 'VirtualMachine', Resources },
      EventStatus: inSeconds === undefined ? 'Started' : 'Scheduled',
      NotBefore: inSeconds === undefined ? '' : this.timeIn(inSeconds).toUTCString(),
      ...{ Description: '', EventSource: 'Platform', DurationInSeconds: -1 },
    });
  }

  protected answer({ headers }: IncomingMessage, { pathname, searchParams }: URL): Reply {
    if (headers.metadata !== 'true' || !searchParams.has('api-version')) return [400];
    if (pathname === '/metadata/instance/compute/name')
      return searchParams.get('format') === 'text' ? [200, this.name] : [400];
    if (pathname !== '/metadata/scheduledevents') return [404];
    return [200, JSON.stringify({ DocumentIncarnation: this.events.length, Events: this.events })];
  }
}
