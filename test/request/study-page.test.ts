import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

test("the manual's study prints what the page shows, and an edit runs only the cases that it changes", async () => {
  const blocks = [...readFileSync('docs/studies.md', 'utf8').matchAll(/^```\w*\n(.*?)^```/gms)];
  const [table, template, commands, report] = blocks.map(([, text]) => text);
  const first = await sh(commands, { 'cases.csv': table, 'grow.awk': template });
  expect(first.out).toBe(report);

  const rerun = `rm runs/*/log; { ${commands} } >/dev/null; echo runs/*/log`;
  const later = await sh(
    `sed -i s/0.03/0.04/ cases.csv; ${rerun}; echo '# note' >>grow.awk; ${rerun}`,
    first.folder,
  );
  expect(later.out).toBe('runs/mid/log\nruns/high/log runs/low/log runs/mid/log\n');
});
