import { expect, test } from 'vitest';
import { lightningNote } from '../../src/run/lightning.ts';
import { scratch } from '../rig/local.ts';

const JOB = { job: { id: '1' } };
const LIGHTNING = 'import lightning as L\nL.Trainer().fit(model)\n';

function noteOn(
  script: string,
  { trials = 2, options = {}, allocation = JOB, command = ['python', 'train.py'] } = {},
) {
  const { path } = scratch({ 'train.py': script });
  const steps = Array(trials).fill({ command, options: { torch: true, chdir: path } });
  return lightningNote(steps, allocation, options).join();
}

test('concurrent Lightning trials are told both settings', () => {
  for (const command of [
    ['python', 'train.py'],
    ['python', '-m', 'train'],
    ['sh', '-c', 'python train.py'],
  ])
    expect(noteOn(LIGHTNING, { command })).toMatch(/hpc_ckpt.*default_root_dir=.*auto_requeue=False/);
});

test('only what is missing is asked for', () => {
  expect(noteOn(`${LIGHTNING}default_root_dir=x`)).not.toContain('default_root_dir');
  expect(noteOn(`${LIGHTNING}default_root_dir=x, SLURMEnvironment(auto_requeue=False)`)).toBe('');
  expect(noteOn(LIGHTNING, { trials: 1, options: { requeue: true } })).toMatch(
    /itself\. Give its Trainer plugins=/,
  );
});

test('other programs hear of it only where the signal is expected', () => {
  expect(noteOn('import torch')).toBe('');
  expect(noteOn('import torch', { options: { 'stop-on': 'SIGUSR1' } })).toContain(
    'If these steps use Lightning',
  );
  expect(noteOn(LIGHTNING, { allocation: {} })).toBe('');
  expect(noteOn(LIGHTNING, { trials: 1 })).toBe('');
});
