import { unescape as unescapeUrl } from 'node:querystring';
import type { Settings } from '../../shared/config/settings.js';

// AWS_ENDPOINT_URL and AWS_PROFILE are the store's too, and would send a pool's calls astray.
const OWN_VARIABLE = /^(BATON_|AWS_(?!EC2_METADATA_DISABLED$)|REDISCLI_AUTH$)/;
const URL_PASSWORD = /:\/\/[^/@:]*:([^/]+)@/;
// A shorter one could be part of any path.
const SHORTEST_SECRET = 8;

function secretsOf(env: NodeJS.ProcessEnv, settings: Settings): string[] {
  const { adminToken, token, notifyUrl, redisUrl, storeUrl } = settings;
  const passwords = [redisUrl, storeUrl].flatMap((url) => URL_PASSWORD.exec(url ?? '')?.[1] ?? []);
  const decoded = passwords.map((password) => unescapeUrl(password));
  const aws = [env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN];
  return [adminToken, token, notifyUrl, ...passwords, ...decoded, ...aws].flatMap((each) => each || []);
}

/** The control plane's environment without its credentials, under whatever name: `sbatch` passes all of it on. */
export function withoutCredentials(env: NodeJS.ProcessEnv, settings: Settings): NodeJS.ProcessEnv {
  const secrets = secretsOf(env, settings);
  const isSecret = (value: string): boolean =>
    URL_PASSWORD.test(value) ||
    secrets.some((secret) => (secret.length < SHORTEST_SECRET ? value === secret : value.includes(secret)));
  return Object.fromEntries(
    Object.entries(env).filter(([name, value = '']) => !OWN_VARIABLE.test(name) && !isSecret(value)),
  );
}
