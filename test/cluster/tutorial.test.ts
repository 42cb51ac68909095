import { cpSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, sh } from '../rig/local.ts';
import { onCluster } from '../rig/slurm.ts';

const [LAPTOP, CLUSTER] = readFileSync('docs/tutorial.md', 'utf8').split('## On a cluster');

/** Types each command of the page, and expects the lines that the page shows under it. Times, folders and digits of pi may differ. */
async function follow(page, folder, run) {
  cpSync('examples/darts', folder.path, { recursive: true });
  const blocks = [...page.matchAll(/^```console\n(.*?)^```/gms)].map(([, text]) => text);
  const commands = blocks.flatMap((block) => block.split(/^\$ /m).slice(1));
  expect(commands.length).toBeGreaterThan(4);
  const plain = (text) =>
    text
      .replace(/[\d.]+s$/gm, 'TIME')
      .replace(/3\.\d+/g, 'PI')
      .replace(/ in \/\S+:/, ':')
      .replace(/ +/g, ' ');
  for (const [command, ...shown] of commands.map((text) => text.trim().split('\n'))) {
    const { code, out } = await run(`{ ${command}; } 2>&1`);
    expect(code, `${command}\n${out}`).toBe(0);
    for (const line of shown.filter((one) => one.trim() !== '...'))
      expect(plain(out), command).toContain(plain(line));
  }
}

test("the tutorial's first part runs with no Slurm", () => {
  const folder = scratch();
  return follow(LAPTOP, folder, (script) => sh(script, folder));
});

onCluster({ release: '24.11' }, (cluster) => {
  test("the tutorial's second part runs from the login node", async () => {
    const folder = cluster().folder();
    const untilIdle = 'while [[ $(squeue -h) ]]; do sleep 0.2; done';
    await follow(CLUSTER, folder, (script) => cluster().login(`${script} && ${untilIdle}`, folder));
    const { steps } = JSON.parse((await cluster().login('costep report --json', folder)).out);
    expect(steps.filter(({ state }) => state === 'succeeded')).toHaveLength(61);
    expect(steps.filter(({ attempts }) => attempts !== 1).map(({ name }) => name)).toEqual(['mean']);
  });
});
