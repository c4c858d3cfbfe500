import {
  bearerToken,
  boolean,
  byteSize,
  daysAsMs,
  oneOf,
  type Parser,
  secondsAsMs,
  text,
  urlLike,
  wholeNumber,
  workerName,
} from './value-kinds.js';

export interface Definition<T> {
  variable: string;
  parse: Parser<T>;
  /** The default, as a user would type it. */
  fallback?: string;
  /** The command-line flag that wins over the variable. */
  flag?: string;
  /** A bad value is not repeated in the error. */
  secret?: boolean;
}

type Extras = Pick<Definition<unknown>, 'flag' | 'secret'>;

function setting<T>(variable: string, parse: Parser<T>, fallback: string, extras?: Extras): Definition<T> {
  return { variable, parse, fallback, ...extras };
}

function optional<T>(variable: string, parse: Parser<T>, extras?: Extras): Definition<T | undefined> {
  return { variable, parse, ...extras };
}

const redisUrl = urlLike(/^(rediss?:\/\/.|rediss?\+sentinel:\/\/[^/]+\/[^/]+)/, 'redis://127.0.0.1:6379');
const storeUrl = urlLike(/^(s3:\/\/[^/]+|file:\/\/\/.)/, 's3://bucket/prefix or file:///dir');
const apiUrl = urlLike(/^https?:\/\/./, 'http://127.0.0.1:8080');
const webhookUrl = urlLike(/^https?:\/\/./, 'https://hooks.example.org/baton');
const metadataUrl = urlLike(/^https?:\/\/./, 'http://127.0.0.1:1338');
const seconds = secondsAsMs();
// These become deadlines in Redis or are compared with a clock, so no timer limits them.
const longSeconds = secondsAsMs(0.001, 1e9);

/** Every setting. Durations are typed in seconds and held in milliseconds. */
export const DEFINITIONS = {
  redisUrl: optional('BATON_REDIS_URL', redisUrl, { secret: true }),
  storeUrl: optional('BATON_STORE_URL', storeUrl, { secret: true }),
  adminToken: optional('BATON_ADMIN_TOKEN', bearerToken, { secret: true }),
  url: setting('BATON_URL', apiUrl, 'http://127.0.0.1:8080', { flag: '--url', secret: true }),
  token: optional('BATON_TOKEN', bearerToken, { flag: '--token', secret: true }),
  autoResume: setting('BATON_AUTO_RESUME', boolean, 'false'),
  logLevel: setting('BATON_LOG_LEVEL', oneOf('debug', 'info', 'warn', 'error', 'silent'), 'info'),

  host: setting('BATON_HOST', text, '127.0.0.1', { flag: '--host' }),
  port: setting('BATON_PORT', wholeNumber(0, 65_535), '8080', { flag: '--port' }),
  tlsCertFile: optional('BATON_TLS_CERT_FILE', text),
  tlsKeyFile: optional('BATON_TLS_KEY_FILE', text),
  legacyJoin: setting('BATON_LEGACY_JOIN', boolean, 'true'),
  boardWritable: setting('BATON_BOARD_WRITABLE', boolean, 'false'),
  notifyUrl: optional('BATON_NOTIFY_URL', webhookUrl, { secret: true }),
  fairShare: setting('BATON_FAIR_SHARE', boolean, 'true'),
  poolsFile: optional('BATON_POOLS_FILE', text),
  dataDir: optional('BATON_DATA_DIR', text, { flag: '--data-dir' }),
  localWorkers: setting('BATON_WORKERS', wholeNumber(0, 256), '1', { flag: '--workers' }),
  toolsDir: optional('BATON_TOOLS_DIR', text),

  joinUrl: optional('BATON_JOIN_URL', apiUrl, { flag: '--join', secret: true }),
  workerId: optional('BATON_WORKER_ID', workerName, { flag: '--id' }),
  workDir: optional('BATON_WORK_DIR', text, { flag: '--work-dir' }),
  slots: optional('BATON_SLOTS', wholeNumber(1, 256), { flag: '--slots' }),
  sandbox: setting('BATON_SANDBOX', oneOf('auto', 'bwrap', 'none'), 'auto', { flag: '--sandbox' }),
  python: setting('BATON_PYTHON', text, 'python3'),
  cacheBytes: setting('BATON_CACHE_SIZE', byteSize, '50GiB'),
  metadataUrl: optional('BATON_NOTICE_URL', metadataUrl),

  heartbeatMs: setting('BATON_HEARTBEAT_SECONDS', seconds, '1'),
  leaseMs: setting('BATON_LEASE_SECONDS', seconds, '60'),
  minLeaseMs: setting('BATON_MIN_LEASE_SECONDS', seconds, '5'),
  sweepMs: setting('BATON_SWEEP_SECONDS', seconds, '30'),
  uploadTimeoutMs: setting('BATON_UPLOAD_TIMEOUT_SECONDS', longSeconds, '600'),
  checkpointIntervalMs: setting('BATON_CHECKPOINT_INTERVAL_SECONDS', seconds, '300'),
  maxWorkerLosses: setting('BATON_MAX_WORKER_LOSSES', wholeNumber(0), '3'),
  attemptTimeoutMs: optional('BATON_ATTEMPT_TIMEOUT_SECONDS', longSeconds),
  drainMs: setting('BATON_DRAIN_SECONDS', seconds, '25'),
  stopGraceMs: setting('BATON_STOP_GRACE_SECONDS', secondsAsMs(0), '5'),
  approvalMs: setting('BATON_APPROVAL_SECONDS', longSeconds, '60'),
  reserveAfterMs: setting('BATON_HOLD_AFTER_SECONDS', secondsAsMs(0), '30'),
  preemptMs: setting('BATON_PREEMPT_SECONDS', secondsAsMs(0), '120'),
  connectTimeoutMs: setting('BATON_CONNECT_TIMEOUT_SECONDS', seconds, '5'),
  keepaliveMs: setting('BATON_KEEPALIVE_SECONDS', secondsAsMs(0), '10'),
  stallTimeoutMs: setting('BATON_STALL_TIMEOUT_SECONDS', seconds, '20'),
  silenceWarningMs: setting('BATON_SILENCE_WARNING_SECONDS', longSeconds, '60'),
  refusalWaitMs: setting('BATON_REFUSAL_WAIT_SECONDS', secondsAsMs(0, 1e9), '86400'),
  orphanMs: setting('BATON_ORPHAN_SECONDS', seconds, '120'),
  retentionMs: optional('BATON_RETENTION_DAYS', daysAsMs),
  failWithoutWorkers: setting('BATON_FAIL_WITHOUT_WORKERS', boolean, 'false'),

  maxRequestBytes: setting('BATON_MAX_REQUEST_SIZE', byteSize, '2MiB'),
  maxBatchBytes: setting('BATON_MAX_BATCH_SIZE', byteSize, '32MiB'),
  maxBatchJobs: setting('BATON_MAX_BATCH_JOBS', wholeNumber(1), '10000'),
  maxJsonDepth: setting('BATON_MAX_JSON_DEPTH', wholeNumber(4, 512), '64'),
  maxDependencies: setting('BATON_MAX_DEPENDENCIES', wholeNumber(0), '1000'),
  maxQueuedJobs: setting('BATON_MAX_QUEUED_JOBS', wholeNumber(1), '1000000'),
  maxProjectBytes: setting('BATON_MAX_PROJECT_SIZE', byteSize, '500MiB'),
  maxDatasetBytes: setting('BATON_MAX_DATASET_SIZE', byteSize, '1TiB'),
  maxCheckpointFiles: setting('BATON_MAX_CHECKPOINT_FILES', wholeNumber(1), '1000000'),
  logRefreshMs: setting('BATON_LOG_REFRESH_SECONDS', secondsAsMs(0), '15'),
  maxStrayBytes: setting('BATON_MAX_STRAY_SIZE', byteSize, '10GiB'),
  maxLifetimeLosses: setting('BATON_MAX_LIFETIME_LOSSES', wholeNumber(0), '100'),
  maxLogLineBytes: setting('BATON_MAX_LOG_LINE_SIZE', byteSize, '64KiB'),
  maxLogBytes: setting('BATON_MAX_LOG_SIZE', byteSize, '1GiB'),
};
