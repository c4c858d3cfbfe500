import { type Dispatcher, request } from 'undici';
import { messageOf } from '../../../shared/runtime/errors.js';
import { KIB } from '../../../shared/runtime/units.js';
import { mayPass, meansFull } from '../../../shared/storage/s3-errors.js';
import { StoreAway, StoreFull } from '../../../shared/storage/store.js';

const MOST_ANSWER_BYTES = 16 * KIB;

/** A request from this worker to S3 failed. That says little of the store: the API may get further. */
export class S3Fault extends StoreAway {
  constructor(
    url: string,
    cause: string,
    /** The same URL will not work later either. */
    readonly isRefusal = false,
  ) {
    // The rest of the URL is as good as a credential.
    super(`the store at ${URL.parse(url)?.host} ${cause}`);
  }
}

export function brokenOff(url: string, error: unknown): S3Fault {
  return new S3Fault(url, `is not answering: ${messageOf(error)}`);
}

/** The start of an answer that should be short, but may come from any server at all. */
export async function shortBodyOf({ body }: Dispatcher.ResponseData): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of body) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MOST_ANSWER_BYTES) break;
  }
  return bytes;
}

type Call = Omit<Dispatcher.RequestOptions, 'origin' | 'path'> & {
  signal: AbortSignal;
  dispatcher: Dispatcher;
};

/** One request, with no retry. Throws S3Fault, StoreFull or the signal's reason unless the answer has this status. */
export async function requestPresigned(
  url: string,
  call: Call,
  status: number,
): Promise<Dispatcher.ResponseData> {
  const response = await request(url, call).catch((error) => {
    call.signal.throwIfAborted();
    throw brokenOff(url, error);
  });
  const { statusCode } = response;
  if (statusCode === status) return response;
  if (statusCode < 300) response.body.on('error', () => {}).destroy();
  const [, code = ''] = /<Code>(\w+)<\/Code>/.exec(String(await shortBodyOf(response).catch(() => ''))) ?? [];
  if (meansFull(statusCode, code))
    throw new StoreFull(`the store at ${new URL(url).host}`, code || `${statusCode}`);
  const isRefusal = code === 'NoSuchUpload' || !mayPass(statusCode, code);
  throw new S3Fault(url, `answered ${statusCode} ${code}`.trim(), isRefusal);
}
