/** The srun options, Slurm 20.11 to 26.05, that costep does not read itself. */
export interface SrunOption {
  /** An optional value must be attached: `-K0`, `--kill-on-bad-exit=0`. */
  value: 'none' | 'optional' | 'required';
  short?: string;
  /** Why costep cannot hand it on. */
  refused?: string;
  /** It asks for what costep does anyway. */
  implied?: boolean;
}

const NO_VALUE = `async consolidate-segments contiguous disable-status/X exact external-launcher hold/H label/l
  multi-prog no-allocate/Z oversubscribe/s parsable preserve-env/E quit-on-interrupt reboot spread-job
  spread-segments stepmgr test-only unbuffered/u use-min-nodes wait-for-children whole`;

const OPTIONAL_VALUE = `bcast compress exclusive immediate/I kill-on-bad-exit/K nice no-kill/k oom-kill-step
  propagate pty resv-ports send-libs x11`;

const REQUIRED_VALUE = `accel-bind account/A acctg-freq bb bbf bcast-exclude begin/b cluster-constraint clusters/M
  comment constraint/C container container-id core-spec/S cores-per-socket cpu-bind cpu_bind cpu-freq deadline
  delay-boot dependency/d epilog extra extra-node-info/B gid gpu-bind gpu-freq gpus-per-socket gres-flags het-group
  ignore-signals input/i jobid licenses/L mail-type mail-user mcs-label mem-bind mem_bind mem-update mincpus mpi
  msg-timeout network nodefile/F ntasks-per-core ntasks-per-gpu ntasks-per-socket pack-group partition/p power
  prefer priority profile prolog qos/q relative/r reservation resources runtime segment signal slurmd-debug
  sockets-per-node switches task-epilog task-prolog thread-spec threads/T time-min tmp treewidth tres-bind
  tres-per-task uid wait/W wckey`;

const CHOOSES_NODES = 'would choose nodes behind the plan. Name them with -w, or let costep choose';
const HIDES_GPUS = 'asks for resources that costep could not count. Use -c and --gpus-per-task';

const REFUSED: Record<string, string> = {
  relative: CHOOSES_NODES,
  nodefile: CHOOSES_NODES,
  'no-allocate': CHOOSES_NODES,
  'tres-per-task': HIDES_GPUS,
  'gpus-per-socket': HIDES_GPUS,
  whole: HIDES_GPUS,
  'external-launcher': 'is for the daemons of mpirun. Use --launcher mpirun',
  'ntasks-per-gpu': 'would put ranks on one GPU uncounted. Use --gpu-mem to share GPUs',
  'pack-group': 'is the old name of --het-group. Use that',
  jobid: 'would leave the allocation of the plan. Run costep inside that job',
  'test-only': 'starts nothing. Use costep plan',
  async: 'would leave the step without anyone to watch it. End the line with & instead',
};

export const SRUN_OPTIONS = new Map<string, SrunOption>([
  ...entries(NO_VALUE, 'none'),
  ...entries(OPTIONAL_VALUE, 'optional'),
  ...entries(REQUIRED_VALUE, 'required'),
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
    return [
      name,
      { value, short, refused: REFUSED[name], implied: name === 'exact' || name === 'exclusive' },
    ];
  });
}
