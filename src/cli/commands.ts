import {
  CONTROL_OPTIONS,
  HOSTS_OPTIONS,
  LOGS_OPTIONS,
  OWN_STEP_OPTIONS,
  PAPER_OPTIONS,
  QUERY_OPTIONS,
  REPORT_OPTIONS,
  RUN_OPTIONS,
  SHIM_OPTIONS,
  SHOW_OPTIONS,
  SRUN_STEP_OPTIONS,
  STATUS_OPTIONS,
  SUBMIT_OPTIONS,
  type Table,
  VERIFY_OPTIONS,
} from '../request/options/table.ts';

/** What help, completion, the man page and the reference say of a command. */
export interface Command {
  summary: string;
  /** Its positional argument, if it has one. */
  argument?: { name: string; help: string; choices?: string[]; many?: true };
  usage: string[];
  groups: Record<string, Table>;
  /** The options that help leads with. */
  mostUsed?: string[];
  examples: [command: string, meaning: string][];
}

const stepGroups = {
  'Step options, as srun spells them (other srun options are handed on)': SRUN_STEP_OPTIONS,
  "Step options, costep's own": OWN_STEP_OPTIONS,
  'Run options': RUN_OPTIONS,
};
const paperGroup = { 'An allocation on paper': PAPER_OPTIONS };

export const COMMANDS = {
  run: {
    summary: 'Run steps side by side, and check that they did',
    usage: [
      'run [OPTIONS] COMMAND [ARG...] [--and [STEP OPTIONS] COMMAND [ARG...]]...',
      'run [OPTIONS] -f STEPS.yaml',
      'run [OPTIONS] --commands FILE|- [--stream]',
    ],
    groups: stepGroups,
    mostUsed: [
      'ntasks',
      'cpus-per-task',
      'gpus-per-task',
      'time',
      'output',
      'each',
      'table',
      'file',
      'pack',
      'resume',
    ],
    examples: [
      [
        'run -n6 --gpus-per-task=1 ./a --and -n6 --gpus-per-task=1 ./b',
        'Two steps at once, each rank on a GPU of its own',
      ],
      [
        "run --each seed=1..100 -o 'logs/%x.out' ./sim --seed {seed}",
        'A sweep, as many at a time as fit, with a file for each',
      ],
      ['run --table cases.csv -n {ranks} ./solver {mesh}', 'One step for each row of a table'],
      ['run -f steps.yaml --resume', 'What an earlier run left unfinished'],
      ['run --gpu-mem 20G python train.py', 'Wait for a GPU with that much memory free'],
    ],
  },
  plan: {
    summary: 'Show placement and command lines; start nothing',
    usage: ['plan [--allocation HOSTS ...] ARGUMENTS AS FOR run'],
    groups: { ...paperGroup, ...stepGroups },
    examples: [
      [
        "plan --allocation 'n[1-3]' --node-cpus 4 --node-gpus 4 -n6 --gpus-per-task=1 ./a",
        'Plan on a login node or a laptop',
      ],
    ],
  },
  submit: {
    summary: 'Check a run on the login node, and send jobs that share its steps',
    usage: ['submit [--jobs N] [--dry-run] [SBATCH OPTIONS] -- ARGUMENTS AS FOR run'],
    groups: { "Options (all others before -- are sbatch's, for each job)": SUBMIT_OPTIONS },
    examples: [
      [
        'submit --jobs 8 -N1 -n32 -t 1:00:00 -- -f cohort.yaml',
        'Eight jobs of an hour work through one step file',
      ],
      [
        'submit --dry-run -n4 -- --each seed=1..100 ./sim {seed}',
        'Check it and print the script; submit nothing',
      ],
    ],
  },
  srun: {
    summary: 'Stand in for srun: its options and its meaning, but steps run side by side',
    usage: ['srun [SRUN OPTIONS] PROGRAM [ARG...]'],
    groups: {},
    examples: [['srun -n6 --gpus-per-task=1 ./solver a &', 'One line of a batch script']],
  },
  mpirun: {
    summary: 'Stand in for mpirun: its options and its meaning, but runs go side by side',
    usage: ['mpirun [MPIRUN OPTIONS] PROGRAM [ARG...]'],
    groups: {},
    examples: [['mpirun -np 6 ./solver a &', 'One line of a batch script']],
  },
  shim: {
    summary: "Print the line that puts costep's srun, and on request its mpirun, first on PATH",
    usage: ['shim [--mpirun] [--csh]'],
    groups: { Options: SHIM_OPTIONS },
    examples: [
      ['shim', 'Write eval "$(costep shim)" above the srun lines of a script'],
      ['shim --mpirun', 'The same for its mpirun and mpiexec lines too'],
    ],
  },
  report: {
    summary: 'Print one row a step: its values, state, times and last error',
    argument: { name: 'dir', help: "The folder that costep ran in, or a run's record (default: this one)" },
    usage: ['report [DIR] [--csv | --json | --html FILE] [--failed] [--all]'],
    groups: { Options: REPORT_OPTIONS },
    examples: [
      ['report --failed', 'What went wrong in the newest run'],
      ['report --csv > results.csv', 'For a spreadsheet, pandas or R'],
    ],
  },
  verify: {
    summary: "Say whether a job's steps overlapped, and if not, why",
    argument: { name: 'job', help: 'Any job that sacct knows (default: the current one)' },
    usage: ['verify [JOB_ID | --run DIR | --sacct FILE|-] [OPTIONS]'],
    groups: { Options: VERIFY_OPTIONS },
    examples: [
      ['verify 203755 --html job.html', 'Any job, whether or not it used costep'],
      [
        'verify --sacct pasted.txt --expect overlap',
        'Saved sacct output; exit 1 unless the steps overlapped',
      ],
    ],
  },
  status: {
    summary: "Show a campaign's progress, or what runs, failed and waits in a job",
    argument: {
      name: 'job',
      help: "A job or an array of yours (default: the current job, or else this folder's campaign)",
    },
    usage: ['status [JOB_ID | ARRAY_ID | --run DIR] [--json]'],
    groups: { Options: STATUS_OPTIONS },
    examples: [
      ['status', "On a login node: this folder's campaign, its jobs and the time left"],
      ['status 203755', "One job's steps"],
    ],
  },
  show: {
    summary: 'Show one step: its command, files and attempts, and what its ranks are doing',
    argument: { name: 'name', help: 'A step' },
    usage: ['show NAME [--stacks] [--json] [--job ID | --run DIR]'],
    groups: { Options: SHOW_OPTIONS },
    examples: [
      ['show sim-3', 'What made this result, and whether it still stands'],
      ['show solver --stacks', 'Where each rank of a hung step is, from any node'],
    ],
  },
  cancel: {
    summary: 'End or unqueue some steps of a run; the others go on',
    argument: { name: 'name', help: 'A step, or a glob of several', many: true },
    usage: ['cancel NAME... [--job ID | --run DIR]'],
    groups: { Options: CONTROL_OPTIONS },
    examples: [
      ['cancel train-0.1', 'From the folder that the run started in'],
      ["cancel 'train-0.1-*' --job 203755", 'Several steps, from a login node'],
    ],
  },
  logs: {
    summary: "Print a step's output file, or the last lines that the record kept",
    argument: { name: 'name', help: 'A step, or a glob of several' },
    usage: ['logs NAME [-f] [--job ID | --run DIR]'],
    groups: { Options: LOGS_OPTIONS },
    examples: [
      ['logs -f train-0.01 --job 203755', 'Follow a step from a login node'],
      ["logs 'sim-*'", 'Several steps, each under the name of its file'],
    ],
  },
  doctor: {
    summary: 'Try this allocation, and say what is in the way',
    usage: ['doctor [OPTIONS]'],
    groups: { Options: QUERY_OPTIONS },
    examples: [['doctor > ticket.txt', "Under your job's own #SBATCH lines, for a support ticket"]],
  },
  hosts: {
    summary: 'Print one host a line',
    argument: { name: 'nodelist', help: "A Slurm host list (default: the allocation's)" },
    usage: ['hosts [NODELIST] [OPTIONS]'],
    groups: { Options: HOSTS_OPTIONS, ...paperGroup },
    examples: [
      ["hosts 'n[08-10],gpu1'", 'Expand a list'],
      ['hosts --json', 'The CPUs, GPUs and memory that the job has on each node'],
    ],
  },
  completion: {
    summary: 'Print the completion script for bash or zsh',
    argument: { name: 'shell', help: 'The shell (default: by SHELL)', choices: ['bash', 'zsh'] },
    usage: ['completion [bash|zsh]'],
    groups: {},
    examples: [['completion bash >> ~/.bashrc', 'Complete commands and options with Tab']],
  },
} satisfies Record<string, Command>;

export type CommandName = keyof typeof COMMANDS;

export function isCommand(word: string): word is CommandName {
  return Object.hasOwn(COMMANDS, word);
}

export function tableOf(command: CommandName): Table {
  return Object.assign({}, ...Object.values(COMMANDS[command].groups));
}
