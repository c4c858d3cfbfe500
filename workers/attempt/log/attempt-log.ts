import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { LogLine } from '../../../shared/contracts/job.js';
import { encodeLine } from '../../../shared/records/log-segments.js';
import { withinTime } from '../../../shared/runtime/waiting.js';
import type { OutputListener } from '../../process/script-process.js';
import type { AttemptHost } from '../attempt-host.js';
import type { FencedWriter } from '../fenced-writer.js';
import { LineSplitter } from './line-splitter.js';
import { LogShipper } from './log-shipper.js';
import { LogSpool } from './log-spool.js';
import { SecretMask } from './secret-mask.js';

interface Stream {
  decoder: StringDecoder;
  mask: SecretMask;
  lines: LineSplitter;
}

/** One attempt's log: what its processes print and what Baton has to say, with secrets masked. */
export class AttemptLog {
  private readonly spool: LogSpool;
  private readonly shipper: LogShipper;
  private readonly streams: Record<LogLine['source'], Stream>;

  constructor(
    private readonly host: AttemptHost,
    writer: FencedWriter,
    secrets: string[],
  ) {
    const { maxLogBytes, maxLogLineBytes } = host.settings;
    this.spool = new LogSpool(join(host.runtime.scratchDir, `log-${writer.attempt.fence}`), maxLogBytes);
    this.shipper = new LogShipper(host, writer, this.spool);
    const stream = (source: LogLine['source']): Stream => ({
      decoder: new StringDecoder(),
      mask: new SecretMask(secrets),
      lines: new LineSplitter(maxLogLineBytes, (line) => {
        this.spool.add(encodeLine(source, source === 'baton' ? `[baton] ${line}` : line));
        this.shipper.wake();
      }),
    });
    this.streams = { stdout: stream('stdout'), stderr: stream('stderr'), baton: stream('baton') };
  }

  readonly output: OutputListener = (source, chunk) => {
    const { decoder, mask, lines } = this.streams[source];
    lines.write(mask.next(decoder.write(chunk)));
  };

  readonly say = (text: string): void => this.streams.baton.lines.write(`${this.masked(text)}\n`);

  /** For text that leaves the worker some other way, such as an error. */
  readonly masked = (text: string): string => this.streams.baton.mask.whole(text);

  /** Ends the last line of a process that has exited without ending it. */
  endOutput(): void {
    for (const { decoder, mask, lines } of Object.values(this.streams)) {
      lines.write(mask.next(decoder.end()) + mask.end());
      lines.end();
    }
  }

  /** Resolves once Redis has every line, and the store too unless it is away. */
  async close(): Promise<void> {
    this.endOutput();
    try {
      await this.shipper.close();
      await withinTime(
        this.shipper.storeTail(),
        this.host.settings.connectTimeoutMs,
        'the store is slow',
      ).catch(() => {});
    } finally {
      this.spool.discard();
    }
  }
}
