import type { Page } from 'playwright-core';
import { openPage, signIn, startBrowser } from '../../support/browser.js';
import { startCluster } from '../../support/cluster.js';

/** A cluster without workers, and a page that is signed in as its admin. */
export async function startDashboard(adminToken: string) {
  const [cluster, browser] = await Promise.all([
    startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: adminToken } }),
    startBrowser(),
  ]);
  const stop = () => Promise.all([browser.close(), cluster.stop()]);
  try {
    const { page, faults } = await openPage(browser, cluster.url);
    await signIn(page, adminToken);
    return { cluster, page, faults, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Ways to find things on a page that is opened later. */
export function findersOn(page: () => Page) {
  return {
    sees: (text: string | RegExp, within = 'body') =>
      page().locator(within).getByText(text).first().waitFor(),
    button: (name: string) => page().getByRole('button', { name, exact: true }),
    link: (name: string | RegExp) => page().getByRole('link', { name, exact: true }),
  };
}
