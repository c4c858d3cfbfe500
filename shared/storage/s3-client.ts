import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { Socket } from 'node:net';
import { S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import type { NetworkSettings } from '../config/settings.js';
import { trustedAuthorities } from '../runtime/authorities.js';
import { IDLE_SOCKET_MS } from './range-sockets.js';
import { withProxies } from './s3-proxy-handler.js';
import { BucketRegion, FIRST_GUESS, regionOfProfile } from './s3-region.js';

export interface S3Keys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string | undefined;
}

export interface S3Access {
  /** If given, nothing is taken from this machine's `AWS_*` variables or files. 'anonymous' signs nothing. */
  credentials?: S3Keys | 'anonymous' | undefined;
  endpoint?: string | undefined;
  /** Where to ask first. A bucket that lies elsewhere is found. */
  region?: string | undefined;
}

/** The SDK would look each of these up in this machine's variables and files. */
const NOTHING_INHERITED: S3ClientConfig = {
  ignoreConfiguredEndpointUrls: true,
  authSchemePreference: [],
  defaultsMode: 'legacy',
  disableClockSkewCorrection: false,
  disableS3ExpressSessionAuth: false,
  retryMode: 'standard',
  sigv4aSigningRegionSet: async () => undefined,
  useArnRegion: false,
  useDualstackEndpoint: false,
  useFipsEndpoint: false,
  userAgentAppId: async () => undefined,
};

const UNSIGNED: S3ClientConfig = {
  // The SDK resolves credentials before it asks the signer.
  credentials: { accessKeyId: '', secretAccessKey: '' },
  signer: { sign: async (request) => request },
};

/** What every client of Baton's has. Whatever `config` leaves out, the SDK takes from this machine. */
export function configuredClient(
  config: S3ClientConfig,
  region: BucketRegion,
  network: NetworkSettings,
): S3Client {
  // The SDK is pinned to a release that supports Node 20, so its advice to upgrade is only noise.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const client = new S3Client({
    ...config,
    endpoint: config.endpoint || undefined,
    forcePathStyle: Boolean(config.endpoint),
    region: region.current,
    maxAttempts: 1,
    // The default checksums break on MinIO, SeaweedFS and Garage.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    expectContinueHeader: false,
    requestHandler: {
      connectionTimeout: network.connectTimeoutMs,
      socketTimeout: network.stallTimeoutMs,
      httpAgent: pooling(new HttpAgent({ keepAlive: true }), network),
      httpsAgent: pooling(new TrustingAgent({ keepAlive: true }), network),
    },
  });
  client.config.requestHandler = withProxies(client.config.requestHandler, network);
  region.learnFrom(client);
  return client;
}

/**
 * A client for one bucket, with Baton's time-outs, proxies and authorities. It tries each request once, and the caller
 * must `destroy` it. A slow reader also makes a socket quiet, so for downloads set `stallTimeoutMs` to 0 and keep the
 * time yourself.
 */
export function createS3Client(
  { credentials, endpoint, region }: S3Access,
  network: NetworkSettings,
): S3Client {
  const config = credentials && {
    ...NOTHING_INHERITED,
    ...(credentials === 'anonymous' ? UNSIGNED : { credentials }),
  };
  const guess = region || (credentials ? FIRST_GUESS : regionOfProfile());
  return configuredClient({ ...config, endpoint }, new BucketRegion(guess), network);
}

/** Reads the authorities only when it first connects, which it never does for a store on plain HTTP. */
class TrustingAgent extends HttpsAgent {
  override createConnection(...[options, done]: Parameters<HttpsAgent['createConnection']>) {
    return super.createConnection(Object.assign({ secureContext: trustedAuthorities() }, options), done);
  }
}

/** Node's agents tie TCP keepalive to reuse; here sockets are reused whether keepalive is on or off. */
function pooling(agent: HttpAgent, { keepaliveMs }: NetworkSettings): HttpAgent {
  const { createConnection, keepSocketAlive, reuseSocket } = agent;
  agent.createConnection = (...args) => {
    const socket = createConnection.apply(agent, args) as Socket;
    const setKeepAlive = socket.setKeepAlive.bind(socket);
    socket.setKeepAlive = () => setKeepAlive(keepaliveMs > 0, Math.max(1000, keepaliveMs));
    return socket.setKeepAlive();
  };
  agent.keepSocketAlive = (socket) => {
    const kept = keepSocketAlive.call(agent, socket);
    (socket as Socket).setTimeout(IDLE_SOCKET_MS);
    return kept;
  };
  agent.reuseSocket = (socket, request) => {
    (socket as Socket).setTimeout(0);
    reuseSocket.call(agent, socket, request);
  };
  return agent;
}
