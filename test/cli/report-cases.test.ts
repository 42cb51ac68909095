import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

const STUDY = `steps:
  - { name: 'mesh-{T}', each: { T: [300, 東京] }, command: 'echo cells 9{T}', result: { cells: 'cells (.*)' } }
  - name: 'relax-{T}-{seed}'
    each: { T: [300, 東京], seed: [1, 2] }
    after: ['mesh-{T}']
    command: 'echo E -{seed}; test {T}{seed} != 3002 || { echo Error: blew up; exit 3; }'
    result: { energy: 'E (.*)' }
  - name: 'md-{T}-{seed}'
    each: { T: [300, 東京], seed: [1, 2] }
    after: ['relax-{T}-{seed}']
    command: 'echo E -{seed}.5'
    result: { energy: 'E (.*)' }
  - { name: gather, after-any: ['md-*'], command: 'true' }`;

test('report --by gives a row for each case, with the results of all its stages', async () => {
  const { out, err, folder } = await sh(
    `costep run -f s.yaml &>/dev/null
     costep report --by T,seed --columns T,seed,cells,relax.energy,md.energy,state,error --csv >csv
     costep report --by T --columns T,seed,md.energy --csv >coarse
     costep report --by T,seed; costep report --by T,sed`,
    { 's.yaml': STUDY },
  );
  expect(folder.lines('csv').slice(1)).toEqual([
    '300,1,9300,-1,-1.5,succeeded,',
    '300,2,9300,-2,,failed,Error: blew up',
    '東京,1,9東京,-1,-1.5,succeeded,',
    '東京,2,9東京,-2,-2.5,succeeded,',
  ]);
  expect(folder.lines('coarse')[2]).toBe("東京,1; 2,'-1.5; -2.5");
  expect(out).toMatch(
    /^T {5}seed.*\n300 {3}1.*\n.* relax-300-2: it exited with code 3: Error: blew up\n東京 {2}1/,
  );
  expect(err).toContain('the steps have no value "sed". Did you mean seed?');
});

test('a sweep that succeeds prints a few lines, and one that fails its timeline too', async () => {
  const { out } = await sh(
    `costep run --each i=1..18 test {i} 2>&1; echo ==; costep run --each i=1..18 test {i} != 7 2>&1`,
  );
  const [good, bad] = out.split('==\n');
  expect(good.trim().split('\n').length).toBeLessThanOrEqual(6);
  expect(good).toMatch(/18 succeeded[\s\S]*The plan held/);
  expect(bad).toMatch(/STEP +START[\s\S]*test-7 failed/);
});

test("a driver's runs are listed together, each with its own result, and an earlier sweep is not", async () => {
  const { out, err } = await sh(
    `costep run --each i=1,2 true {i} 2>/dev/null
     for x in 1 2 3; do echo $x >x; costep run --result 'y=(.*)' cat x >/dev/null; done
     costep run -J last --result 'y=(.*)' echo 4 >/dev/null
     costep report --csv --columns name,y,attempts --html page.html | xargs; grep -c 'This machine' page.html`,
  );
  expect(out, err).toMatch(/^name,y,attempts cat,1,1 cat,2,1 cat,3,1 last,4,1\n[1-9]/);
});
