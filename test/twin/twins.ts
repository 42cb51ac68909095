import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, type TestContext, test } from 'vitest';
import type { Site } from '../rig/config.ts';
import { PROJECT } from '../rig/project.ts';
import { onCluster } from '../rig/slurm.ts';
import { generateCases } from './generate.ts';
import { type Case, type Judgement, twin, twinSite } from './twin.ts';

const { COSTEP_TEST_TWINS, COSTEP_TEST_TWIN_CASES, COSTEP_TEST_SEED = '1' } = process.env;

/** The listed cases and some generated ones, on one site. `runs` picks the listed ones that run without COSTEP_TEST_TWINS. */
export function twinsOn(site: Site, runs: (index: number) => boolean): void {
  onCluster(twinSite(site), (cluster) => {
    const judge = async (one: Case, { skip }: TestContext) => {
      const { code } = await cluster().login(`sbatch --test-only ${one.header} --wrap true`);
      skip(code !== 0, 'this release refuses the header');
      return twin(cluster(), one);
    };

    for (const { kind, ...one } of readCases().filter((_, index) => COSTEP_TEST_TWINS || runs(index))) {
      test(`listed: ${one.header} | ${one.script}`, async (context) => {
        const judgement = await judge(one, context);
        const allowed = kind.startsWith('=') ? ['same'] : ['same', 'told'];
        expect(allowed, report(judgement)).toContain(judgement.verdict);
        if (kind.endsWith('p')) expect(judgement.isPlaced).toBe(true);
      });
    }

    const tally = new Map<string, number>();
    const seed = Number(COSTEP_TEST_SEED) * 10_000 + Number(site.release) * 100 + Object.keys(site).length;
    for (const one of generateCases(site, Math.round(seed), Number(COSTEP_TEST_TWINS ?? 1))) {
      test(`generated: ${one.header} | ${one.script}`, async (context) => {
        const judgement = await judge(one, context);
        const key = `${judgement.isPlaced ? 'placed' : 'handed over'}, ${judgement.verdict}`;
        tally.set(key, (tally.get(key) ?? 0) + 1);
        expect(judgement.verdict, report(judgement)).not.toBe('differs');
      });
    }
    afterAll(() => void (COSTEP_TEST_TWINS && console.log(site, tally)));
  });
}

function readCases() {
  return readFileSync(COSTEP_TEST_TWIN_CASES ?? join(PROJECT, 'test/twin/cases.txt'), 'utf8')
    .split('\n')
    .flatMap((line) => {
      const [, kind, header, script] = /^([=~]p?) +\| (.*?) \| (.*)/.exec(line) ?? [];
      return kind ? [{ kind, header, script }] : [];
    });
}

function report({ differences }: Judgement): string {
  const half = (mark: string) => differences.filter((line) => line.startsWith(mark)).slice(0, 8);
  const rest = differences.filter((line) => !/^(srun: {2}|costep: rank)/.test(line)).slice(0, 8);
  return `\n${[...half('srun:  '), ...half('costep: rank'), ...rest].join('\n')}\n`;
}
