import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { afterAll } from 'vitest';
import { Folder } from './folder.ts';
import { COSTEP, PROJECT } from './project.ts';

const root = mkdtempSync(join(tmpdir(), 'costep-test-'));
mkdirSync(join(root, 'bin'));
symlinkSync(COSTEP, join(root, 'bin', 'costep'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

export function scratch(files = {}) {
  return new Folder(root, files);
}

/** Runs bash on this machine, with the built costep, no Slurm, no GPU and a ledger of its own. */
export async function sh(script, files = {}) {
  const folder = files instanceof Folder ? files : scratch(files);
  const env = {
    PATH: [
      join(root, 'bin'),
      join(PROJECT, 'test/programs'),
      dirname(process.execPath),
      '/usr/bin',
      '/bin',
    ].join(':'),
    HOME: folder.path,
    TZ: 'UTC',
    COSTEP_STATE_DIR: join(folder.path, '.state'),
    COSTEP_LOCAL: 'true',
    CUDA_VISIBLE_DEVICES: '',
    PROJECT,
  };
  const result = await execa('bash', ['--norc', '-c', script], {
    cwd: folder.path,
    env,
    extendEnv: false,
    reject: false,
    stdin: 'ignore',
    timeout: 150_000,
    stripFinalNewline: false,
  });
  return { code: result.exitCode, out: result.stdout, err: result.stderr, folder };
}
