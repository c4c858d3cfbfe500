import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { LogLine } from '../../../shared/contracts/job.js';
import { encodeLine } from '../../../shared/contracts/log-lines.js';
import { plural } from '../../../shared/runtime/units.js';
import { unlessAborted, withinTime } from '../../../shared/runtime/waiting.js';
import { StderrTail } from '../../process/exit-report.js';
import type { OutputListener } from '../../process/script-process.js';
import type { AttemptHost } from '../host/attempt-host.js';
import type { FencedCalls } from '../host/fenced-calls.js';
import { LineSplitter } from './line-splitter.js';
import { LogShipper } from './log-shipper.js';
import { LogSpool } from './log-spool.js';
import { SecretMask } from './secret-mask.js';

// The share of BATON_DRAIN_SECONDS that is spent on saying that lines were left behind.
const LAST_WORD_SHARE = 0.02;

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
  private stderr = new StderrTail();

  constructor(
    private readonly host: AttemptHost,
    calls: FencedCalls,
    secrets: string[],
  ) {
    const { maxLogBytes, maxLogLineBytes } = host.settings;
    this.spool = new LogSpool(join(host.runtime.scratchDir, `log-${calls.task.fence}`), maxLogBytes);
    this.shipper = new LogShipper(host.link, calls, this.spool);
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
    const { decoder, mask } = this.streams[source];
    this.write(source, mask.next(decoder.write(chunk)));
  };

  readonly say = (text: string): void => this.streams.baton.lines.write(`${this.masked(text)}\n`);

  /** For text that leaves the worker some other way, such as an error. */
  readonly masked = (text: string): string => this.streams.baton.mask.whole(text);

  /** Ends the last line of a process that has exited without ending it. */
  endOutput(): void {
    for (const source of ['stdout', 'stderr'] as const) {
      const { decoder, mask, lines } = this.streams[source];
      this.write(source, mask.next(decoder.end()) + mask.end());
      lines.end();
    }
  }

  /** What the set-up printed is no part of the script's error. */
  startScriptOutput(): void {
    this.endOutput();
    this.stderr = new StderrTail();
  }

  /** Masked before it was cut, and again now that colour codes no longer break a secret up. */
  endOfStderr(): string {
    return this.masked(this.stderr.text());
  }

  buriedException(): string | undefined {
    return this.stderr.buriedException(this.masked);
  }

  /**
   * Resolves once Redis has every line, and the store too unless it is away. When the time is up the rest is
   * dropped instead, so that a log never costs the checkpoint that is committed after it.
   */
  async close(outOfTime: AbortSignal): Promise<void> {
    const { connectTimeoutMs, drainMs } = this.host.settings;
    this.endOutput();
    const sent = this.shipper.close();
    try {
      await unlessAborted(sent, outOfTime);
      const stored = withinTime(this.shipper.storeRest(), connectTimeoutMs, 'the store is slow');
      await unlessAborted(stored, outOfTime).catch(() => {});
    } catch (error) {
      if (!outOfTime.aborted) throw error;
      const dropped = this.spool.discard();
      if (dropped > 0)
        this.say(`${plural(dropped, 'line')} dropped here: the worker had no time left to send them`);
      await withinTime(sent, drainMs * LAST_WORD_SHARE, 'Redis is slow').catch(() => {});
    } finally {
      this.shipper.stop();
      this.spool.discard();
    }
  }

  private write(source: 'stdout' | 'stderr', maskedText: string): void {
    this.streams[source].lines.write(maskedText);
    if (source === 'stderr') this.stderr.add(Buffer.from(maskedText));
  }
}
