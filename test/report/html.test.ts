import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findProgram } from '../../src/base/files.ts';
import { sh } from '../rig/local.ts';

const executablePath = findProgram('chromium');

describe.skipIf(!executablePath)('the page in Chromium', () => {
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath,
      args: ['--disable-gpu', '--disable-background-networking'],
    });
  });
  afterAll(() => browser.close());

  async function open({ folder }) {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    await page.goto(`file://${folder.path}/page.html`);
    expect(requests).toHaveLength(1);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(1200);
    return page;
  }

  test('shows steps, waits, failures and GPUs, with names as text', async () => {
    const name = '<img src=x onerror="document.title=1">&';
    const page = await open(
      await sh(
        `CUDA_VISIBLE_DEVICES=5 costep run --html page.html -J '${name}' --gpus-per-task=1 sleep 2.2 --and --gpus-per-task=1 sh -c 'sleep 0.5; exit 3'`,
      ),
    );
    expect(await page.locator('img').count()).toBe(0);
    expect(await page.locator('.label').allTextContents()).toEqual(
      expect.arrayContaining([name, expect.stringMatching(/ GPU 5$/)]),
    );
    const box = (selector) => page.locator(selector).first().boundingBox();
    const [ran, waited, failed] = await Promise.all(['.bar.ran', '.track .wait', '.bar.failed'].map(box));
    expect(failed.x).toBeGreaterThanOrEqual(ran.x + ran.width - 1);
    expect(waited.x + waited.width).toBeCloseTo(failed.x, 0);
  });

  test('stays readable with 2,000 steps', async () => {
    const rows = Array.from(
      { length: 2000 },
      (_, i) =>
        `1.${i}|s${i}|${1.7e9 + i}|${1.7e9 + i + 12}|${i === 1500 ? 'FAILED' : 'COMPLETED'}|n${i % 3}`,
    );
    const page = await open(
      await sh('costep verify --sacct table --html page.html', {
        table: `JobID|JobName|Start|End|State|NodeList\n${rows.join('\n')}`,
      }),
    );
    expect(await page.locator('h2').allTextContents()).toEqual([
      'Failures (1)',
      'By step',
      'By node and GPU',
    ]);
    const bars = page.locator('.chart').nth(1).locator('.bar');
    expect(await bars.count()).toBe(2000);
    expect((await bars.last().boundingBox()).width).toBeGreaterThanOrEqual(2);
    expect(await page.evaluate(() => document.documentElement.scrollHeight)).toBeLessThan(2000);
  });

  test('the report shows failures with their reasons first, and steps that never ran', async () => {
    const page = await open(
      await sh('costep run -f steps.yaml; costep report --html page.html', {
        'steps.yaml': `steps:
          - { name: "ok-{x}", each: { x: ["<b>1"] }, command: "true" }
          - { name: bad, command: "echo '<img src=x> is nan' >&2; exit 3" }
          - { name: next, after: bad, command: "true" }
          - { name: saves, unfinished-code: 85, command: exit 85 }
          - { name: last, after: saves, command: "true" }`,
      }),
    );
    const [failed, unfinished, succeeded] = await page.getByRole('table').allInnerTexts();
    expect(failed).toMatch(/bad\s+failed\s+3.*it exited with code 3\s+<img src=x> is nan/s);
    expect(unfinished).toMatch(/next\s+skipped\s+it comes after bad.*last\s+not started/s);
    expect(succeeded).toMatch(/ok-<b>1\s+<b>1\s+succeeded/);
  });

  test('the report of 10,000 steps has them all, on a page that stays short', async () => {
    const page = await open(
      await sh(
        'costep run --fail-fast --max-parallel 1 --each i=1..10000 false {i}; costep report --html page.html',
      ),
    );
    expect(await page.locator('[role=rowgroup] > [role=row]').count()).toBe(10_000);
    const last = page.locator('[role=rowgroup] > [role=row]').last();
    await last.scrollIntoViewIfNeeded();
    expect(await last.textContent()).toContain('false-10000');
    expect(await page.evaluate(() => document.documentElement.scrollHeight)).toBeLessThan(2000);
  });
});
