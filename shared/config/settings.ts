import { UserError } from '../runtime/errors.js';
import { DEFINITIONS, type Definition } from './definitions.js';

type Name = keyof typeof DEFINITIONS;

export type Settings = {
  readonly [K in Name]: (typeof DEFINITIONS)[K] extends Definition<infer T> ? T : never;
};

/** What the user typed after the flags, by setting name. */
export type SettingFlags = Partial<Record<Name, string | undefined>>;

/** The settings that every outgoing connection obeys. */
export type NetworkSettings = Pick<Settings, 'connectTimeoutMs' | 'keepaliveMs' | 'stallTimeoutMs'>;

function readOne(definition: Definition<unknown>, env: NodeJS.ProcessEnv, flag?: string): unknown {
  // Trimming forgives the CR of an environment file that was saved on Windows.
  const typed = flag?.trim() ?? (env[definition.variable]?.trim() || definition.fallback);
  if (typed === undefined) return undefined;
  try {
    return definition.parse(typed);
  } catch (expected) {
    const source = flag === undefined ? definition.variable : (definition.flag ?? definition.variable);
    const got = definition.secret ? '' : `, not ${JSON.stringify(typed)}`;
    throw new UserError(`${source} must be ${(expected as Error).message}${got}.`);
  }
}

function checkTogether(settings: Settings, env: NodeJS.ProcessEnv): void {
  if (settings.minLeaseMs > settings.leaseMs && env.BATON_MIN_LEASE_SECONDS?.trim()) {
    throw new UserError('BATON_MIN_LEASE_SECONDS must not be more than BATON_LEASE_SECONDS.');
  }
  if (settings.heartbeatMs >= settings.leaseMs) {
    throw new UserError('BATON_HEARTBEAT_SECONDS must be less than BATON_LEASE_SECONDS.');
  }
  if (Boolean(settings.tlsCertFile) !== Boolean(settings.tlsKeyFile)) {
    throw new UserError('Set both BATON_TLS_CERT_FILE and BATON_TLS_KEY_FILE, or neither.');
  }
}

/** Parses every setting; a flag wins over its variable. Throws a UserError that names a bad one. */
export function loadSettings(env: NodeJS.ProcessEnv = process.env, flags: SettingFlags = {}): Settings {
  const entries = Object.entries(DEFINITIONS).map(([name, definition]) => [
    name,
    readOne(definition, env, flags[name as Name]),
  ]);
  const settings = Object.fromEntries(entries) as Settings;
  checkTogether(settings, env);
  return { ...settings, minLeaseMs: Math.min(settings.minLeaseMs, settings.leaseMs) };
}

/** The value of a setting that this command cannot do without. */
export function requireSetting<K extends Name>(settings: Settings, name: K): NonNullable<Settings[K]> {
  const value = settings[name];
  if (value === undefined || value === null) {
    throw new UserError(
      `${DEFINITIONS[name].variable} is not set. Set it, or use "baton up" on one machine.`,
    );
  }
  return value;
}
