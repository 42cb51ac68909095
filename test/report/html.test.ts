import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/lists.ts';
import { htmlOf } from '../../src/report/html/page.ts';
import { hasChromium, useBrowser } from '../rig/browser.ts';
import { scratch, sh } from '../rig/local.ts';
import { stepOf } from './steps.ts';

describe.skipIf(!hasChromium)('the page in Chromium', () => {
  const open = useBrowser();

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
    expect(await page.locator('#plot .legend').textContent()).toMatch(/^net: deepwide.*left out: 1/);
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

  const CASES = [
    trial('a', { depth: '2', rate: '0' }, '40%', { seconds: 0.4 }),
    trial('b', { depth: '12', rate: '1e-4' }, '60%', { seconds: 100, last: { cpuSeconds: 90 } }),
    trial('c', { depth: '32', rate: '0.01' }, '75%', { seconds: 200, last: { cpuSeconds: 20 } }),
    trial('d', { depth: '4', rate: '1' }, '5%', { seconds: 3, last: { maxRssMiB: 3000 } }),
  ];

  test('a filter takes whole numbers, units and the name of a column, and explains an empty table', async () => {
    const page = await openSteps(CASES);
    const filter = async (column, text) => {
      await page.locator('.filter select').first().selectOption(column);
      await page.locator('.filter input').first().fill(text);
      return (await namesOn(page)).join('') || page.locator('#matching').textContent();
    };
    for (const [column, text, left] of [
      ['depth', '2', 'a'],
      ['', '2', 'a'],
      ['', 'depth=4', 'd'],
      ['', 'DEPTH != 4', 'abc'],
      ['cpu_efficiency', '> 50%', 'b'],
      ['loss', '> 50%', 'bc'],
      ['', '> 0.5s', 'bcd'],
      ['', 'time <= 1m40s', 'abd'],
      ['', '> 2GiB', 'd'],
      ['cpu_efficiency', '> 50', 'Showing 0 of 4 rows. CPU runs from 10% to 90%.'],
      ['', 'dept=4', 'Showing 0 of 4 rows. There is no column dept.'],
      ['depth', '> deep', 'Showing 0 of 4 rows. > needs a number, such as 0.5, 50%, 90s or 2G.'],
    ])
      expect(await filter(column, text), text).toBe(left);
  });

  test('the headings count what the filters leave, which outlast Back', async () => {
    const page = await openSteps(CASES);
    await page.locator('.filter input').first().fill('depth > 2');
    await page.locator('.filter input').nth(1).fill('rate < 1');
    await page.goto('about:blank');
    await page.goBack();
    expect(await page.locator('.filter input').nth(1).inputValue()).toBe('rate < 1');
    expect(await namesOn(page)).toEqual(['b', 'c']);
    expect(await page.locator('h2').first().textContent()).toBe('Succeeded (2 of 4)');
  });

  test('a logarithmic axis has room for 0, and ticks that stand apart', async () => {
    const page = await openSteps(CASES);
    const ticks = () => page.locator('text.x:not(.title)').allTextContents();
    await page.locator('[name=x]').selectOption('rate');
    expect(await ticks()).toEqual(['0', '0.0001', '0.001', '0.01', '0.1', '1']);
    await page.locator('[name=x]').selectOption('depth');
    await page.locator('[name=log-x]').check();
    expect((await ticks()).sort((a, b) => a - b)).toEqual(['2', '5', '10', '20']);
  });

  test('a value keeps its colour under a filter', async () => {
    const page = await openSteps(TRIALS);
    await page.locator('.filter input').first().fill('wide');
    expect(await page.locator('circle').getAttribute('class')).toBe('colour1');
  });

  test('the best of more rows than are drawn sorts first, as text', async () => {
    const page = await openSteps(
      range(10_050, 1).map((i) => trial(`</script>${i}`, { i: String(i) }, String(20_000 - i))),
    );
    await page.locator('[data-column=loss]').click();
    expect(await page.locator('.rows [role=cell]').first().textContent()).toBe('</script>10050');
    expect(await page.locator('h2').first().innerText()).toBe(
      'Succeeded (10,050) The first 10,000 are drawn.',
    );
    await page.locator('.filter input').first().fill('i > 10040');
    expect(await page.locator('h2').first().innerText()).toBe('Succeeded (10 of 10,050)');
  });

  test('without Slurm, a resumed run has a timeline of its own', async () => {
    const run = "costep run --resume --max-parallel 1 --each i=1..4 sh -c 'test {i} != 2 -o -e mended'";
    const page = await open(await sh(`${run}; touch mended; ${run}; costep report --html page.html`));
    expect(await page.locator('section:not(.results) h1').allTextContents()).toEqual([
      'This machine: a single step.',
      'This machine: serial. The 4 steps ran one after the other.',
    ]);
  });
});
