import type { S3Client, S3ClientConfig } from '@aws-sdk/client-s3';
import type { NetworkSettings } from '../config/settings.js';
import { tlsFaultOf } from '../runtime/authorities.js';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { formatDuration } from '../runtime/units.js';
import { pause } from '../runtime/waiting.js';
import { RangeSockets } from './range-sockets.js';
import { configuredClient } from './s3-client.js';
import { mayPass, meansFull, meansStaleCredentials, statusOf } from './s3-errors.js';
import { BucketRegion, regionOfProfile } from './s3-region.js';
import { S3Requests } from './s3-requests.js';
import { ObjectMissing, StoreAway, StoreFull, StoreRefused } from './store.js';

export interface RequestOptions {
  signal?: AbortSignal;
  /** The object that a 404 means is missing. */
  key?: string;
  /** Try harder, since a failure would throw away the parts already sent. */
  persistent?: boolean;
}

/** The clients for one bucket, with Baton's time-outs, retries and errors. */
export class S3Connection {
  /** For the rarer requests. Gives up on a socket that is quiet for the stall time-out. */
  readonly client: S3Client;
  readonly requests: S3Requests;
  readonly rangeSockets: RangeSockets;
  /** How many requests have failed, also for a missing object. */
  failures = 0;
  private readonly patientClient: S3Client;
  private readonly hasFixedCredentials: boolean;
  private renewals = 0;
  private hasAnswered = false;

  constructor(
    readonly bucket: string,
    readonly settings: NetworkSettings,
    env: NodeJS.ProcessEnv,
  ) {
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
    const config: S3ClientConfig = {
      endpoint: env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL,
      credentials:
        accessKeyId && secretAccessKey
          ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined }
          : undefined,
    };
    const region = new BucketRegion(env.AWS_REGION || env.AWS_DEFAULT_REGION || regionOfProfile());
    this.client = configuredClient(config, region, settings);
    this.patientClient = configuredClient(config, region, { ...settings, stallTimeoutMs: 0 });
    this.requests = new S3Requests(bucket, this.client, region, this.patientClient.config.requestHandler);
    this.rangeSockets = new RangeSockets(settings);
    this.hasFixedCredentials = Boolean(config.credentials);
    this.renewCredentials();
  }

  /** To be called before a body is sent or a URL is signed, in case that is the first thing that a process does. */
  async findRegion(key: string, signal?: AbortSignal): Promise<void> {
    if (this.hasAnswered) return;
    await this.listOne(key, signal).catch((error) => {
      // A refusal too comes from the right region.
      if (!(error instanceof StoreRefused)) throw error;
    });
  }

  /** A listing needs rights to the prefix only, and its refusals come with a reason. */
  async listOne(prefix: string, signal?: AbortSignal): Promise<void> {
    const query = { 'list-type': '2', prefix, 'max-keys': '1' };
    await this.request(() => this.requests.send({ method: 'GET', query, signal }), { signal });
  }

  /** Sends a request, again after a passing fault, and throws only the errors of the Store interface. */
  async request<T>(send: () => Promise<T>, { signal, key, persistent }: RequestOptions = {}): Promise<T> {
    for (let tries = 1; ; tries++) {
      signal?.throwIfAborted();
      const startedAt = performance.now();
      try {
        const answer = await this.withFreshCredentials(send);
        this.hasAnswered = true;
        return answer;
      } catch (error) {
        // An abort may be the caller's own time-out.
        if (signal?.aborted) this.failures++;
        signal?.throwIfAborted();
        const failure = this.explain(error, key);
        // After a time-out the caller has waited long enough to be told.
        const wasQuick = performance.now() - startedAt < this.settings.connectTimeoutMs / 4;
        const mostTries = persistent ? (wasQuick ? 6 : 2) : wasQuick ? 3 : 1;
        // An aborted multipart upload can only be begun again.
        const isHopeless = (error as Error).name === 'NoSuchUpload';
        if (!(failure instanceof StoreAway) || isHopeless || tries >= mostTries) throw failure;
        await pause(25 * 3 ** (tries - 1), signal);
      }
    }
  }

  /** Counts a failure, and gives it as an error of the Store interface. */
  explain(error: unknown, key?: string): Error {
    this.failures++;
    if (error instanceof StoreAway) return error;
    const name = error instanceof Error ? error.name : '';
    const status = statusOf(error);
    const store = `the store s3://${this.bucket}`;
    if (name === 'NoSuchBucket') {
      return new StoreRefused(
        `the bucket ${this.bucket} does not exist. Create it, or correct BATON_STORE_URL.`,
      );
    }
    if (key !== undefined && (name === 'NoSuchKey' || name === 'NotFound')) return new ObjectMissing(key);
    if (meansFull(status, name)) return new StoreFull(store, name);
    // Once credentials have worked, a failure to renew them is their source's outage.
    if (name === 'CredentialsProviderError' && !this.hasAnswered) {
      return new StoreRefused(
        `no credentials for ${store}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`,
      );
    }
    if (error instanceof UserError) return new StoreRefused(`${store} cannot be used: ${error.message}`);
    const tlsFault = tlsFaultOf(error);
    // Other faults of TLS may be a connection that broke.
    if (tlsFault && /CERT|^UNABLE_TO/.test(codeOf(error) ?? ''))
      return new StoreRefused(`${store} cannot be used: ${tlsFault}.`);
    if (codeOf(error) === 'ERR_INVALID_URL')
      return new StoreRefused(`${store} cannot be used: ${messageOf(error)}. Check AWS_ENDPOINT_URL.`);
    if (name === 'TimeoutError' && !codeOf(error)) return new StoreAway(`${store} timed out`);
    if (!status || status < 300 || mayPass(status, name)) {
      return new StoreAway(`${store} is not answering: ${messageOf(error)}`);
    }
    const refusal = `${store} refused the request (${status} ${name}): ${messageOf(error)}`;
    return new StoreRefused(`${refusal} ${this.remedyFor(status, name)}`.trim());
  }

  timedOut(ms: number): StoreAway {
    return new StoreAway(`the store s3://${this.bucket} timed out after ${formatDuration(ms)}`);
  }

  async within<T>(
    ms: number,
    signal: AbortSignal | undefined,
    send: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const controller = new AbortController();
    const abort = (): void => controller.abort(this.timedOut(ms));
    const timer = setTimeout(abort, ms);
    signal?.addEventListener('abort', abort);
    try {
      return await send(controller.signal);
    } catch (error) {
      throw controller.signal.reason ?? error;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }

  close(): void {
    this.client.destroy();
    this.patientClient.destroy();
    this.rangeSockets.close();
  }

  private remedyFor(status: number, name: string): string {
    if (status === 407) return 'A proxy wants a login in HTTP_PROXY.';
    if (!meansStaleCredentials(name))
      return status === 403 ? 'Check the AWS credentials and their rights to the bucket.' : '';
    return this.hasFixedCredentials
      ? 'The credentials in AWS_ACCESS_KEY_ID cannot change while Baton runs; those of a profile or a role can.'
      : 'Renew the AWS credentials. Baton reads them again by itself.';
  }

  /** The SDK renews only credentials that say when they expire, and reads its files only once. */
  private renewCredentials(): void {
    if (this.hasFixedCredentials) return;
    const { config } = this.client;
    const provider = config.credentialDefaultProvider({ ignoreCache: true, parentClientConfig: config });
    config.credentials = provider;
    this.renewals++;
  }

  private async withFreshCredentials<T>(send: () => Promise<T>): Promise<T> {
    const { renewals } = this;
    try {
      return await send();
    } catch (error) {
      if (this.hasFixedCredentials || !meansStaleCredentials((error as Error).name)) throw error;
      // Requests that fail together share one renewal.
      if (renewals === this.renewals) this.renewCredentials();
      return send();
    }
  }
}
