import { chromium } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { findProgram } from '../../src/base/files.ts';
import { range } from '../../src/base/lists.ts';
import { htmlOf } from '../../src/report/html/page.ts';
import { scratch, sh } from '../rig/local.ts';
import { stepOf } from './steps.ts';

const executablePath = findProgram('chromium');

describe.skipIf(!executablePath)('the page in Chromium', () => {
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath,
      args: ['--disable-gpu', '--disable-background-networking'],
    });
  });
  afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
  afterAll(() => browser.close());

  async function open({ folder }) {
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

  const openSteps = (results) =>
    open({ folder: scratch({ 'page.html': htmlOf({ results, jobs: [] }, '/') }) });
  const trial = (name, values, loss, rest = {}) =>
    stepOf(name, {
      values,
      resultPatterns: { loss: '.' },
      ...rest,
      last: { results: loss && { loss }, ...rest.last },
    });
  const namesOn = (page) => page.locator('.succeeded-steps .rows [role=cell]:first-child').allTextContents();
  const TRIALS = [
    trial('a', { lr: '0.1', net: 'wide' }, '10', { seconds: 45, last: { job: '7' } }),
    trial('b', { lr: '1e-3', net: 'wide' }, undefined, { seconds: 120, last: { job: '7' } }),
    trial('c', { lr: '0.01', net: 'deep' }, '9', { seconds: 9, last: { job: '8' } }),
    trial('d', { lr: '1e-4', net: 'deep' }, '-0.5', { seconds: 3700, last: { job: '8' } }),
  ];

  test('a click on a heading sorts as --sort does, and a third restores the order', async () => {
    const page = await openSteps(TRIALS);
    const click = async (name) => {
      await page.getByRole('button', { name }).click();
      return (await namesOn(page)).join('');
    };
    expect([await click('loss'), await click('loss'), await click('loss')]).toEqual(['dcab', 'acdb', 'abcd']);
    expect([await click('TIME'), await click('net')]).toEqual(['cabd', 'cdab']);
    expect(await page.locator('.jobs .rows [role=row]').count()).toBe(2);
  });

  test('filters add up, and the plot follows them', async () => {
    const page = await openSteps(TRIALS);
    const filter = async (index, column, text) => {
      await page.locator('.filter select').nth(index).selectOption(column);
      await page.locator('.filter input').nth(index).fill(text);
      return (await namesOn(page)).join('');
    };
    expect(await filter(0, '', 'DEEP')).toBe('cd');
    expect(await filter(0, 'lr', '= 0.001')).toBe('b');
    expect(await filter(0, 'job', '!= 7')).toBe('cd');
    expect(await filter(0, 'loss', '>= 9')).toBe('ac');
    expect(await filter(1, 'seconds', '<10')).toBe('c');
    expect(await page.locator('#matching').textContent()).toBe('Showing 1 of 4 rows.');
    expect(await page.locator('circle').allTextContents()).toEqual(['c: lr 0.01, loss 9']);
  });

  test('the plot has a result against a swept value, on a scale that suits it', async () => {
    const page = await openSteps(TRIALS);
    const places = (name) =>
      page
        .locator('circle')
        .evaluateAll((points, name) => points.map((one) => Number(one.getAttribute(name))), name);
    const [[ax, cx, dx], [ay, cy, dy]] = [await places('cx'), await places('cy')];
    expect((cx - dx) / (ax - dx)).toBeCloseTo(2 / 3);
    expect((cy - dy) / (ay - dy)).toBeCloseTo(9.5 / 10.5);
    expect([ax > dx, ay < dy]).toEqual([true, true]);
    expect(await page.locator('#plot .legend').textContent()).toMatch(/^deepwide.*left out: 1/);
    await page.locator('[name=x]').selectOption('net');
    const [wide, deep, alsoDeep] = await places('cx');
    expect([deep < wide, alsoDeep]).toEqual([true, deep]);
  });

  test('values and column names stay text in the table, the controls and the plot', async () => {
    const markup = `</script><img src=x onerror="document.title='run'">"'&amp;`;
    const page = await openSteps(
      range(4).map((i) => trial(markup + i, { [markup]: markup + (i % 2) }, String(i + 1))),
    );
    await page.getByRole('button', { name: markup }).click();
    await page.locator('[name=colour]').selectOption(markup);
    expect(await namesOn(page)).toEqual([0, 2, 1, 3].map((i) => markup + i));
    expect(await page.locator('circle').first().textContent()).toBe(
      `${markup}0: ${markup} ${markup}0, loss 1`,
    );
    expect([await page.locator('img').count(), await page.title()]).toEqual([
      0,
      'costep: 4 steps: 4 succeeded.',
    ]);
  });

  test('10,000 steps are sorted, filtered and plotted whole', async () => {
    const page = await openSteps(
      range(10_000, 1).map((i) => trial(`s${i}`, { i: String(i) }, String((i * 7) % 10_001))),
    );
    expect(await page.locator('circle').count()).toBe(10_000);
    expect(await page.locator('[name=log-x]').isChecked()).toBe(false);
    await page.locator('[data-column=loss]').click();
    const losses = await page.locator('.rows [role=cell]:nth-child(3)').allTextContents();
    expect(losses).toEqual(range(10_000, 1).map(String));
    await page.locator('.filter input').first().fill('s1000');
    expect(await namesOn(page)).toEqual(['s1000', 's10000']);
  });
});
