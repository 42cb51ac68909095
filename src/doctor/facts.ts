import type { Environment } from '../base/tool.ts';
import { clipped, printable } from '../base/words.ts';
import { LEAKED } from '../slurm/leaked-variables.ts';
import { configValue } from '../slurm/scontrol.ts';

const SETTINGS = [
  'SelectType',
  'SelectTypeParameters',
  'TaskPlugin',
  'ProctrackType',
  'LaunchParameters',
  'MpiDefault',
  'DefMemPerCPU',
  'DefMemPerNode',
  'AccountingStorageType',
  'GresTypes',
  'SwitchType',
  'MaxStepCount',
  'WaitTime',
];

const SHAPING =
  /^(SLURM_(HINT|THREADS_PER_CORE|JOB_CPUS_PER_NODE|GPUS_ON_NODE|STEP_ID|HET_SIZE)|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL)$/;

/** The site's settings that decide whether steps overlap, from `scontrol show config`. */
export function settingsIn(config: string): Record<string, string> {
  return Object.fromEntries(
    SETTINGS.flatMap((key) => {
      const value = configValue(config, key);
      if (value !== '(null)') return value ? [[key, value]] : [];
      return key === 'SwitchType' ? [[key, 'switch/none']] : [];
    }),
  );
}

/** Only variables that are known to shape a step are shown, so that the report can go into a ticket. */
export function inheritedIn(env: Environment): Record<string, string> {
  const shown = Object.entries(env).filter(
    ([name]) => (LEAKED.test(name) && !/_(PTY|CPU_BIND)_/.test(name)) || SHAPING.test(name),
  );
  return Object.fromEntries(shown.sort().map(([name, value = '']) => [name, clipped(printable(value), 80)]));
}
