import { pathToFileURL } from 'node:url';
import { startControlPlane } from '../../functions/host/control-plane.js';
import { loadSettings } from '../../shared/config/settings.js';
import { ADMIN_TOKEN, silentLog } from './access.js';
import { Api } from './api.js';
import { dataFolder } from './temp-folder.js';

/** A control plane in this process, with authentication on, as its admin sees it. */
export async function startGuardedApi(env: NodeJS.ProcessEnv) {
  const storeUrl = env.BATON_STORE_URL ?? pathToFileURL(dataFolder()).href;
  const settings = loadSettings({
    BATON_PORT: '0',
    BATON_ADMIN_TOKEN: ADMIN_TOKEN,
    BATON_STORE_URL: storeUrl,
    ...env,
  });
  const plane = await startControlPlane({ settings, log: silentLog });
  return Object.assign(new Api(plane.url as string, settings.adminToken), { storeUrl, close: plane.close });
}
