import { chromium } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { findProgram } from '../../src/base/files.ts';

const executablePath = findProgram('chromium');
export const hasChromium = Boolean(executablePath);

/** Starts Chromium for a group of tests. Returns the function that opens a folder's page.html, which must load nothing. */
export function useBrowser() {
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath,
      args: ['--disable-gpu', '--disable-background-networking'],
    });
  });
  afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
  afterAll(() => browser.close());

  return async ({ folder }) => {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    const errors = [];
    page.on('pageerror', (error) => errors.push(error.message));
    await page.goto(`file://${folder.path}/page.html`);
    expect(errors).toEqual([]);
    expect(requests).toHaveLength(1);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(1200);
    return page;
  };
}
