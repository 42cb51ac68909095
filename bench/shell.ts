import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import type { Cluster } from '../test/rig/cluster.ts';
import { Folder } from '../test/rig/folder.ts';
import { PROJECT } from '../test/rig/project.ts';

/** Runs bash in a new folder with these files, where `costep` and `$PROJECT` are known. Returns its output. */
export type Shell = (script: string, files?: Record<string, string>) => Promise<string>;

const HEADER = '-N3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G';

/** The environment is bare: NODE_EXTRA_CA_CERTS, for one, would triple Node's start and flatter every ratio. */
export const onThisMachine: Shell = async (script, files) => {
  const root = mkdtempSync(join(tmpdir(), 'costep-bench-'));
  const { path: cwd } = new Folder(root, files);
  const env = { PATH: `${root}:${dirname(process.execPath)}:/usr/bin:/bin`, HOME: cwd, PROJECT };
  try {
    await execa('ln', ['-s', join(PROJECT, 'bin/costep.cjs'), join(root, 'costep')]);
    return (await execa('bash', ['--norc', '-c', script], { cwd, env, extendEnv: false, stdin: 'ignore' }))
      .stdout;
  } finally {
    rmSync(root, { recursive: true });
  }
};

/** Each script gets a job of three nodes with four CPUs and four GPUs each. Under salloc nothing polls the controller for its end. */
export function inJobOf(cluster: Cluster, how: 'sbatch' | 'salloc' = 'sbatch'): Shell {
  return async (script, files) => {
    const ran = await cluster[how](HEADER, `PROJECT=/opt/costep\n${script}`, cluster.folder(files));
    if (ran.code !== 0) throw new Error(`a benchmark's job failed:\n${ran.out}${ran.err}`);
    return ran.out;
  };
}

/** For a benchmark that submits its own jobs. */
export function onLoginNodeOf(cluster: Cluster): Shell {
  return async (script, files) => {
    const ran = await cluster.login(script, cluster.folder(files));
    if (ran.code !== 0) throw new Error(`a benchmark failed:\n${ran.out}${ran.err}`);
    return ran.out;
  };
}
