import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { onPath } from '../../infra/local/tools/on-path.js';
import { canTest } from './abilities.js';

const [executablePath] = onPath('chromium', 'chromium-browser', 'google-chrome');

export function hasBrowser(): boolean {
  return canTest('browser', executablePath ? null : 'there is no chromium on PATH.');
}

export function startBrowser(): Promise<Browser> {
  return chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      // Whatever a page asks for, nothing leaves this machine.
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}

/** A page with no cookies. `faults` collects its script errors, policy violations and requests to other origins. */
export async function openPage(
  browser: Browser,
  url: string,
  options: BrowserContextOptions = {},
): Promise<{ page: Page; faults: string[] }> {
  const page = await browser.newPage({ baseURL: url, ...options });
  page.setDefaultTimeout(60_000);
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  // A request that the page's policy stops never gets as far as a route.
  await page.route(
    ({ origin }) => origin !== new URL(url).origin,
    (route) => {
      faults.push(`requested ${route.request().url()}`);
      return route.abort();
    },
  );
  return { page, faults };
}

/** Moves the pointer to a place in an element, given as parts of its width and height. */
export async function pointAt(element: Locator, left: number, top: number): Promise<void> {
  const { width, height } = await element.evaluate((each) => each.getBoundingClientRect().toJSON());
  await element.hover({ position: { x: left * width, y: top * height } });
}

export async function signIn(page: Page, token: string, path = '/'): Promise<void> {
  await page.context().clearCookies();
  await page.goto('about:blank');
  await page.goto(path);
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Sign out' }).waitFor();
}
