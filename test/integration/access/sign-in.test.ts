import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ADMIN_TOKEN } from '../../support/access.js';
import { hasBrowser, openPage, startBrowser } from '../../support/browser.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { startRedis, type TestRedis } from '../../support/servers.js';

describe.skipIf(!hasBrowser())('a browser without a session', () => {
  let redis: TestRedis;
  let api: Awaited<ReturnType<typeof startGuardedApi>>;
  let browser: Browser;

  beforeAll(async () => {
    [redis, browser] = await Promise.all([startRedis(), startBrowser()]);
    api = await startGuardedApi({ BATON_REDIS_URL: redis.url });
  });
  afterAll(async () => {
    await Promise.all([browser?.close(), api?.close()]);
    await redis?.stop();
  });

  it('signs in once, lands where it was going, and can sign out', async () => {
    const { page, faults } = await openPage(browser, api.url);
    const destination = `${api.url}/admin/queues?from=mail#place`;
    const signIn = async (token: string) => {
      await page.getByLabel('Token').fill(token);
      await page.getByRole('button', { name: 'Sign in' }).click();
    };
    expect((await page.goto(destination))?.status()).toBe(401);
    await signIn('wrong');
    await page.getByRole('alert').getByText('not valid').waitFor();
    expect(faults).toEqual([]);

    await signIn(ADMIN_TOKEN);
    await page.getByText('Baton queues').first().waitFor();
    expect(page.url()).toBe(destination);
    expect(await page.evaluate('document.cookie')).not.toContain('baton_session');

    // A link on another site's page does not carry the cookie, and needs no second sign-in all the same.
    await page.goto(`data:text/html,<a href="${api.url}/session">Baton</a>`);
    const first = page.waitForResponse(`${api.url}/session`);
    await page.getByRole('link').click();
    expect((await first).status()).toBe(401);
    await page.getByText('"role":"admin"').waitFor();

    await page.request.delete('/session');
    expect((await page.goto('/'))?.status()).toBe(401);
    expect(await page.title()).toBe('Sign in to Baton');
  });
});
