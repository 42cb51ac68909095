import {
  OWN_STEP_OPTIONS,
  PAPER_OPTIONS,
  RUN_OPTIONS,
  SRUN_STEP_OPTIONS,
  type Table,
} from '../request/options/table.ts';
import * as is from '../request/options/values.ts';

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

const { json, local } = RUN_OPTIONS;

const CONTROL_OPTIONS = {
  job: {
    kind: is.text('ID'),
    once: true,
    help: "A job of yours (default: the current one, or this folder's runs)",
  },
  run: { kind: is.text('DIR'), once: true, help: 'The run recorded in this folder' },
  local,
} satisfies Table;

export const SUBMIT_OPTIONS = {
  jobs: { kind: is.whole(1, 100_000), once: true, help: 'Jobs that share the steps (default: 1)' },
  'dry-run': { kind: is.flag, once: true, help: 'Print the batch script, and submit nothing' },
  runtime: {
    kind: is.text('PATH'),
    once: true,
    help: "The compute nodes' Node.js, or their costep executable, where this machine's cannot run there",
  },
} satisfies Table;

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
    groups: {
      Options: {
        csh: { kind: is.flag, once: true, help: 'Print the line for csh or tcsh' },
        mpirun: { kind: is.flag, once: true, help: 'Stand in for mpirun and mpiexec too' },
      },
    },
    examples: [
      ['shim', 'Write eval "$(costep shim)" above the srun lines of a script'],
      ['shim --mpirun', 'The same for its mpirun and mpiexec lines too'],
    ],
  },
  report: {
    summary: 'Print one row a step: its values, state, times and last error',
    argument: { name: 'dir', help: "The folder that costep ran in, or a run's record (default: this one)" },
    usage: ['report [DIR] [--csv | --json | --html FILE] [--failed] [--all]'],
    groups: {
      Options: {
        csv: { kind: is.flag, once: true, help: 'Print the rows as CSV' },
        json,
        html: { kind: is.text('FILE'), once: true, help: 'Write the rows and the timeline as one HTML page' },
        failed: { kind: is.flag, once: true, help: 'Show only the steps that did not succeed' },
        all: { kind: is.flag, once: true, help: "Show every run's steps, not only the newest run's" },
        by: {
          kind: is.text('VALUES'),
          once: true,
          help: 'One row for each case: for all the steps that have these swept values in common',
        },
        sort: {
          kind: is.text('[-]COLUMN'),
          once: true,
          help: 'Order the rows by this column; with - the largest comes first',
        },
        columns: { kind: is.text('LIST'), once: true, help: 'Show only these columns, in this order' },
        result: {
          kind: is.resultPatterns,
          once: true,
          help: "Add a column, read from the steps' -o files; repeatable",
        },
      },
    },
    examples: [
      ['report --failed', 'What went wrong in the newest run'],
      ['report --csv > results.csv', 'For a spreadsheet, pandas or R'],
    ],
  },
  verify: {
    summary: "Say whether a job's steps overlapped, and if not, why",
    argument: { name: 'job', help: 'Any job that sacct knows (default: the current one)' },
    usage: ['verify [JOB_ID | --run DIR | --sacct FILE|-] [OPTIONS]'],
    groups: {
      Options: {
        run: { kind: is.text('DIR'), once: true, help: 'Check the run recorded in this folder' },
        sacct: { kind: is.text('FILE'), once: true, help: 'Read saved sacct output; - is standard input' },
        format: {
          kind: is.text('FIELDS'),
          once: true,
          help: 'The columns of a saved table that has no header',
        },
        expect: {
          kind: is.oneOf('overlap', 'serial'),
          once: true,
          help: 'Exit 1 unless the steps ran this way',
        },
        'sacct-wait': RUN_OPTIONS['sacct-wait'],
        html: { ...RUN_OPTIONS.html, once: true },
        json,
      },
    },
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
    groups: {
      Options: {
        run: { ...CONTROL_OPTIONS.run, help: 'The campaign recorded in this folder' },
        json,
        local,
      },
    },
    examples: [
      ['status', "On a login node: this folder's campaign, its jobs and the time left"],
      ['status 203755', "One job's steps"],
    ],
  },
  show: {
    summary: 'Show one step: its command, files and attempts, and what its ranks are doing',
    argument: { name: 'name', help: 'A step' },
    usage: ['show NAME [--stacks] [--json] [--job ID | --run DIR]'],
    groups: {
      Options: {
        stacks: {
          kind: is.flag,
          once: true,
          help: 'Add where each rank is, through eu-stack, gdb or py-spy',
        },
        json,
        ...CONTROL_OPTIONS,
      },
    },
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
    groups: {
      Options: {
        follow: { short: 'f', kind: is.flag, once: true, help: 'Go on printing until the step has ended' },
        ...CONTROL_OPTIONS,
      },
    },
    examples: [
      ['logs -f train-0.01 --job 203755', 'Follow a step from a login node'],
      ["logs 'sim-*'", 'Several steps, each under the name of its file'],
    ],
  },
  doctor: {
    summary: 'Try this allocation, and say what is in the way',
    usage: ['doctor [OPTIONS]'],
    groups: { Options: { json, local } },
    examples: [['doctor > ticket.txt', "Under your job's own #SBATCH lines, for a support ticket"]],
  },
  hosts: {
    summary: 'Print one host a line',
    argument: { name: 'nodelist', help: "A Slurm host list (default: the allocation's)" },
    usage: ['hosts [NODELIST] [OPTIONS]'],
    groups: {
      Options: {
        fold: { kind: is.flag, once: true, help: 'Print one folded list' },
        'het-group': { kind: is.component, once: true, help: 'Only this component of a heterogeneous job' },
        json,
        local,
      },
      ...paperGroup,
    },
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
