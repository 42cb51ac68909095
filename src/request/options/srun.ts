/** The srun options, Slurm 20.11 to 26.05, that costep does not read itself. */
export interface SrunOption {
  /** An optional value must be attached: `-K0`, `--kill-on-bad-exit=0`. */
  value: 'none' | 'optional' | 'required';
  short?: string;
  /** Why costep cannot hand it on. */
  refused?: string;
  /** It asks for what costep does anyway. */
  implied?: true;
}

const NO_VALUE = `consolidate-segments contiguous disable-status/X hold/H label/l multi-prog oversubscribe/s
  parsable preserve-env/E quit-on-interrupt reboot spread-job spread-segments stepmgr unbuffered/u
  use-min-nodes wait-for-children`;

const OPTIONAL_VALUE = `bcast compress immediate/I kill-on-bad-exit/K nice no-kill/k oom-kill-step propagate pty
  resv-ports send-libs x11`;

const REQUIRED_VALUE = `accel-bind account/A acctg-freq bb bbf bcast-exclude begin/b cluster-constraint clusters/M
  comment constraint/C container container-id core-spec/S cores-per-socket cpu-bind cpu_bind cpu-freq deadline
  delay-boot dependency/d epilog extra extra-node-info/B gid gpu-bind gpu-freq gres-flags ignore-signals input/i
  licenses/L mail-type mail-user mcs-label mem-bind mem_bind mem-update mincpus mpi msg-timeout network
  ntasks-per-core ntasks-per-socket partition/p power prefer priority profile prolog qos/q reservation resources
  runtime segment signal slurmd-debug sockets-per-node switches task-epilog task-prolog thread-spec threads/T
  time-min tmp treewidth tres-bind uid wait/W wckey`;

const CHOOSES_NODES = 'would choose nodes behind the plan. Name them with -w, or let costep choose';
const HIDES_GPUS = 'asks for resources that costep could not count. Use -c and --gpus-per-task';

export const SRUN_OPTIONS = new Map<string, SrunOption>([
  ...entries(NO_VALUE, 'none'),
  ...entries(OPTIONAL_VALUE, 'optional'),
  ...entries(REQUIRED_VALUE, 'required'),
  ['exact', { value: 'none', implied: true }],
  ['exclusive', { value: 'optional', implied: true }],
  ['relative', { value: 'required', short: 'r', refused: CHOOSES_NODES }],
  ['nodefile', { value: 'required', short: 'F', refused: CHOOSES_NODES }],
  ['no-allocate', { value: 'none', short: 'Z', refused: CHOOSES_NODES }],
  ['tres-per-task', { value: 'required', refused: HIDES_GPUS }],
  ['gpus-per-socket', { value: 'required', refused: HIDES_GPUS }],
  ['whole', { value: 'none', refused: HIDES_GPUS }],
  ['external-launcher', { value: 'none', refused: 'is for the daemons of mpirun. Use --launcher mpirun' }],
  [
    'ntasks-per-gpu',
    { value: 'required', refused: 'would put ranks on one GPU uncounted. Use --gpu-mem to share GPUs' },
  ],
  ['het-group', { value: 'required' }],
  ['pack-group', { value: 'required', refused: 'is the old name of --het-group. Use that' }],
  [
    'jobid',
    { value: 'required', refused: 'would leave the allocation of the plan. Run costep inside that job' },
  ],
  ['test-only', { value: 'none', refused: 'starts nothing. Use costep plan' }],
  [
    'async',
    {
      value: 'none',
      refused: 'would leave the step without anyone to watch it. End the line with & instead',
    },
  ],
]);

const VALUE_AFTER: Record<string, SrunOption['value']> = { '=': 'required', '[=': 'optional' };

/** Whether one of `names` is among the options to hand on. */
export function handsOn(words: readonly string[], ...names: string[]): boolean {
  return words.some((word) => names.some((name) => word === `--${name}` || word.startsWith(`--${name}=`)));
}

/** The options that a site's plugins add, such as `--container-image`, as `srun --help` lists them. */
export function pluginOptions(help: string): Map<string, SrunOption> {
  const section = help.split(/^Options provided by plugins:/m)[1] ?? '';
  return new Map(
    [...section.matchAll(/^ {1,8}(?:-\w, )?--([\w-]+)(\[?=)?/gm)].map(([, name = '', equals]) => [
      name,
      { value: VALUE_AFTER[equals ?? ''] ?? 'none' },
    ]),
  );
}

function entries(list: string, value: SrunOption['value']): [string, SrunOption][] {
  return list.split(/\s+/).map((entry) => {
    const [name = entry, short] = entry.split('/');
    return [name, { value, short }];
  });
}
