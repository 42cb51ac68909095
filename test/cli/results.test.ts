import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const FILES = {
  'cases.csv': 'name,n\nb,10\nc,0\na,9\n',
  sim: `#!/bin/bash
        echo "Final energy: 0"; (($1)) || { printf 'ERROR: Lost atoms\\nLast command: run 1000\\n'; exit 1; }
        echo "Final energy: $1.5"; echo "Pressure -$1"`,
};
const RUN = "costep run --resume --table cases.csv -o '{name}.log' --result 'energy=^Final energy: (\\S+)'";

test.each(['', '--pack'])('a result is a column in every form, and outlasts its run %s', async (flag) => {
  const { out, folder } = await sh(
    `for i in 1 2; do ${RUN} ${flag} ./sim {n}; done; rm *.log
     costep report --sort -energy --columns name,energy,error --csv >csv; costep report --json >json
     costep report --sort energy`,
    FILES,
  );
  expect(folder.lines('csv')).toEqual(['name,energy,error', 'b,10.5,', 'a,9.5,', 'c,0,ERROR: Lost atoms']);
  expect(folder.json('json').steps[0]).toMatchObject({ name: 'b', n: '10', energy: '10.5' });
  expect(out).toMatch(
    /^STEP +n +energy +STATE .*\nc +0 +0 +failed .*: ERROR: Lost atoms\na +9 +9.5 .*\nb +10 +10.5 /,
  );
  expect(out).not.toContain('is empty for');
});

test('report --result reads the -o files afterwards, and can correct a recorded pattern', async () => {
  const ran = await sh(
    `${RUN} ./sim {n} 2>/dev/null; rm a.log
     costep report --result 'p=^Pressure (.*)' --result 'energy=energy: (\\d+)' --columns name,energy,p --csv
     costep report --columns energy --csv | xargs`,
    FILES,
  );
  expect(ran.out).toBe('name,energy,p\nb,10,-10\nc,0,\na,,\nenergy 10.5 0 9.5\n');
  expect(ran.err).toMatch(
    /^costep: --result is empty for a: cannot read \S+\/a.log: no such file or directory.\n$/,
  );
});

test('a pattern that is changed or added holds for the steps that are done, and runs none again', async () => {
  const ran = await sh(
    `${RUN} ./sim {n} 2>/dev/null
     costep run --resume --table cases.csv -o '{name}.log' --result 'energy=energy: (\\d+)' --result 'p=-\\d+' ./sim {n} 2>/dev/null
     costep report --columns name,energy,p,attempts --csv`,
    FILES,
  );
  expect([ran.out, ran.err]).toEqual(['name,energy,p,attempts\nb,10,-10,1\nc,0,,2\na,9,-9,1\n', '']);
});

test("the ranks' own files give the same result afterwards as in the run", async () => {
  const ran = await sh(
    `costep run -O -n3 -o 'out.%N.%t' --result 'live=rank ([12])' sh -c 'echo rank $COSTEP_RANK'
     costep report --result 'later=rank ([12])' --columns live,later --csv`,
  );
  expect(ran.out, ran.err).toBe('live,later\n1,1\n');
});

test.each([
  ['', 'there is no -o file to read'],
  ['-o all.log', 'several steps wrote to one file'],
])('report --result does not guess at the output of steps that ran with "%s"', async (flags, reason) => {
  const ran = await sh(
    `costep run -Q ${flags} --each i=1,2 echo {i} >/dev/null; costep report --result 'x=\\d' --columns i,x --csv`,
  );
  expect(ran.out).toBe('i,x\n1,\n2,\n');
  expect(ran.err.trimEnd().split('\n')).toEqual([expect.stringContaining(`echo-1 and echo-2: ${reason}`)]);
});

test('a pattern that matches in no step gets one line, from the run and from the report', async () => {
  const { folder } = await sh(
    `${RUN} --result 'typo=^Presure (.*)' ./sim {n} 2>run; costep report --csv 2>report
     costep run --result x=nowhere true 2>lone`,
    FILES,
  );
  const said = (name) => folder.lines(name).filter((line) => line.includes('matched nothing'));
  for (const name of ['run', 'report'])
    expect(said(name)).toEqual([
      expect.stringContaining('--result typo matched nothing in the output of 2 steps'),
    ]);
  expect(said('lone')).toHaveLength(1);
});

test.each([
  ['--sort enrgy', '--sort: there is no column "enrgy". Did you mean energy?'],
  ['--sort -secnds', 'Did you mean seconds?'],
  ['--columns name,stat --html page.html', '--columns: there is no column "stat". Did you mean state?'],
  ['--columns name,', 'The columns are name, each.name, n, energy, state'],
  ['--result n=x', '--result n: the report has another column of that name'],
  ['--result seconds=x', 'seconds'],
  ["--result 'x=('", 'is not a regular expression'],
])('report %s is refused', async (flags, message) => {
  const ran = await sh(`${RUN} ./sim {n} 2>/dev/null; costep report ${flags}`, FILES);
  expectCode(ran, 125);
  expect([ran.out, ran.folder.has('page.html')]).toEqual(['', false]);
  expect(ran.err).toContain(message);
});

test("after a one-step run in a campaign's folder, every form says that there is more", async () => {
  const { folder } = await sh(
    `${RUN} ./sim {n}; costep run true; costep report >table; costep report --html page.html 2>page
     for form in csv json; do costep report --$form 2>$form; done; costep report --sort energy 2>refused
     costep report --all --csv --columns name 2>&1 | xargs >all`,
    FILES,
  );
  for (const name of ['table', 'page.html', 'page', 'csv', 'json', 'refused'])
    expect(folder.read(name), name).toContain('Other runs had other steps; --all shows those too.');
  expect(folder.read('all')).toBe('name b c a true\n');
});

test.each(['', '--pack'])('steps without Slurm get CPU time, and advice from it %s', async (flag) => {
  const { out, folder } = await sh(
    `costep run ${flag} -J nap-{i} --each i=1,2 -t 1h sleep 3.{i}5; costep report --json >json; costep report`,
  );
  expect(folder.json('json').steps[0].cpu_efficiency).toBeLessThan(0.2);
  expect(folder.json('json').steps[0].cpu_efficiency).not.toBeNull();
  expect(out).toMatch(
    /succeeded.\n\nnap asked for 1 CPU, and used 0.\d.*\nnap asked for 1h, and used at most .*: try -t 1m\n$/,
  );
});
