import type { S3Client } from '@aws-sdk/client-s3';
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from '@smithy/core/config';
import { statusOf } from './s3-errors.js';

/** Any bucket can be asked for here, and the answer says where it lies. */
export const FIRST_GUESS = 'us-east-1';
const WRONG_REGION_STATUSES = [301, 307, 400];

interface Refusal {
  /** MinIO and Garage say it only in the body. */
  Region?: string;
  $response?: { headers?: Record<string, string> };
}

/** The region in this machine's AWS profile. The SDK's own search would go on to the cloud's metadata address. */
export function regionOfProfile(): Promise<string> {
  return loadConfig(
    { ...NODE_REGION_CONFIG_OPTIONS, default: FIRST_GUESS },
    NODE_REGION_CONFIG_FILE_OPTIONS,
  )();
}

function regionNamedBy(error: unknown): string | undefined {
  if (!WRONG_REGION_STATUSES.includes(statusOf(error) ?? 0)) return undefined;
  const { Region, $response } = error as Refusal;
  return /^[\w-]+$/.exec($response?.headers?.['x-amz-bucket-region'] ?? Region ?? '')?.[0];
}

/** Where a bucket lies. The SDK can follow a redirect too, but forgets it, and so sends every request twice. */
export class BucketRegion {
  private region: Promise<string>;

  constructor(guess: string | Promise<string>) {
    this.region = Promise.resolve(guess);
  }

  readonly current = (): Promise<string> => this.region;

  /** Sends again when it is told of another region, which counts from then on. */
  async following<T>(send: () => Promise<T>): Promise<T> {
    const asked = await this.region;
    try {
      return await send();
    } catch (error) {
      const named = regionNamedBy(error);
      if (!named || named === asked) throw error;
      this.region = Promise.resolve(named);
      return send();
    }
  }

  /** The same for each of the client's commands. */
  learnFrom(client: S3Client): void {
    client.middlewareStack.add((next) => (args) => this.following(() => next(args)), {
      step: 'initialize',
      priority: 'high',
    });
  }
}
