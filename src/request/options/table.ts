import { LIMITS } from '../../base/limits.ts';
import { readiness } from './ready.ts';
import * as is from './values.ts';

/**
 * Every option is defined once, in a table. Flags, step files, settings, help, completion, the man page, the
 * reference and the JSON Schema are all read from these tables.
 */
export interface Option<T = unknown> {
  kind: is.Kind<T>;
  help: string;
  short?: string;
  /** The value that applies when none is given, as a user would write it. */
  fallback?: string;
  /** What help calls the fallback, if not that. */
  fallbackName?: string;
  /** It describes one invocation, so no variable or config file sets it. */
  once?: true;
  /** Options of one family replace each other: a step's `--mem` drops a default `--mem-per-cpu`. */
  family?: 'gpus' | 'memory';
}

export type Table = Record<string, Option>;
export type Values<T extends Table> = { [K in keyof T]?: ReturnType<T[K]['kind']['parse']> };
/** The values once fallbacks have been filled in. */
export type Settled<T extends Table> = Values<T> & {
  [K in keyof T as T[K] extends { fallback: string } ? K : never]-?: ReturnType<T[K]['kind']['parse']>;
};

export function describeOption({ help, kind, fallback, fallbackName = fallback }: Option): string {
  return fallback && kind.hint ? `${help} (default: ${fallbackName})` : help;
}

const perNode = is.whole(1, LIMITS.perNode);
const file = is.text('FILE');

/** Step options that srun has too. */
export const SRUN_STEP_OPTIONS = {
  ntasks: { short: 'n', kind: is.whole(1, LIMITS.ranks), help: 'Ranks to start' },
  nodes: { short: 'N', kind: is.nodeCount, help: 'Spread the ranks over exactly this many nodes' },
  'ntasks-per-node': { kind: perNode, help: 'Most ranks on one node' },
  'cpus-per-task': { short: 'c', kind: perNode, help: "CPUs for each rank (default: as the job's tasks)" },
  'cpus-per-gpu': { kind: perNode, help: "CPUs for each of a rank's GPUs" },
  'gpus-per-task': {
    kind: is.gpuCountOrPart,
    family: 'gpus',
    help: "GPUs for each rank, or a part of one such as 0.25 (default: as the job's tasks)",
  },
  gpus: { short: 'G', kind: is.gpuCount, family: 'gpus', help: 'GPUs for the whole step' },
  'gpus-per-node': {
    kind: is.gpuCount,
    family: 'gpus',
    help: "GPUs on each node, shared by the step's ranks there",
  },
  gres: { kind: is.gres, family: 'gpus', help: 'Resources on each node: gpu:2, or none for no GPU' },
  mem: { kind: is.memory, family: 'memory', help: 'Memory on each node (default: none is claimed)' },
  'mem-per-cpu': { kind: is.memory, family: 'memory', help: 'Memory for each CPU' },
  'mem-per-gpu': { kind: is.memory, family: 'memory', help: 'Memory for each GPU' },
  'threads-per-core': { kind: perNode, help: 'Hardware threads to use on each core' },
  hint: {
    kind: is.oneOf('nomultithread', 'multithread', 'compute_bound', 'memory_bound'),
    help: "srun's binding hint",
  },
  distribution: {
    short: 'm',
    kind: is.distribution,
    fallback: '*',
    fallbackName: 'block',
    help: 'Fill each node, or deal ranks in turn',
  },
  nodelist: { short: 'w', kind: is.text('HOSTS'), help: 'Run on these nodes' },
  exclude: { short: 'x', kind: is.text('HOSTS'), help: 'Keep off these nodes' },
  'het-group': { kind: is.component, help: 'The component of a heterogeneous job to run in' },
  overcommit: { short: 'O', kind: is.flag, help: 'Let ranks share CPUs when there are too few' },
  overlap: { kind: is.flag, help: 'Claim nothing and start at once, as a monitor does' },
  'job-name': {
    short: 'J',
    kind: is.text('NAME'),
    once: true,
    help: "The step's name (default: its program's)",
  },
  time: { short: 't', kind: is.timeLimit, help: 'Stop the step after this long; a bare number is minutes' },
  output: {
    short: 'o',
    kind: is.text('PATTERN'),
    help: 'Write output to a file: %x step name, %j job, %t rank',
  },
  error: { short: 'e', kind: is.text('PATTERN'), help: 'Write standard error to a file of its own' },
  'open-mode': {
    kind: is.oneOf('truncate', 'append'),
    help: 'How those files are opened (default: truncate)',
  },
  chdir: { short: 'D', kind: is.text('DIR'), help: 'Run in this folder' },
  export: {
    kind: is.text('LIST'),
    fallback: 'ALL',
    help: 'Variables that the ranks get: ALL, NONE or names',
  },
} satisfies Table;

export const OWN_STEP_OPTIONS = {
  launcher: { kind: is.oneOf('srun', 'mpirun'), fallback: 'srun', help: 'What starts the ranks' },
  mpirun: { kind: is.text('PROGRAM'), fallback: 'mpirun', help: 'The mpirun to use' },
  'calls-mpirun': {
    kind: is.flag,
    help: 'The command runs mpirun from a script: run it once, and hold room for -n ranks',
  },
  'launcher-arg': { kind: is.repeated('WORD'), help: 'Hand a word to srun or mpirun as it is; repeatable' },
  'gpu-mem': { kind: is.memory, family: 'gpus', help: 'Share GPUs: each rank needs this much memory on one' },
  mps: { kind: is.flag, help: "Let steps that share a GPU compute at once, under NVIDIA's MPS" },
  'gpu-visibility': {
    kind: is.oneOf('rank', 'step'),
    fallback: 'rank',
    help: "A rank sees its own GPUs, or all its step's on the node",
  },
  env: { kind: is.variables, help: 'Set a variable for the ranks; repeatable' },
  each: {
    kind: is.sweeps,
    once: true,
    help: 'One step for each value (or NAME=1..8, 0..100..25), put in for {NAME}; repeatable',
  },
  'each-file': { kind: is.pathSweeps, once: true, help: 'One step for each path that matches; repeatable' },
  'each-json': {
    kind: is.jsonSweeps,
    once: true,
    help: 'One step for each item of a JSON list, for values with commas; repeatable',
  },
  table: {
    kind: file,
    once: true,
    help: 'One step for each row of CSV, TSV or JSON Lines; a column is a {NAME}',
  },
  mkdir: { kind: is.flag, help: 'Make the --chdir folder as the step starts' },
  template: {
    kind: is.paths('PATH[=NAME]'),
    once: true,
    help: "Copy this file or folder into the step's folder, with each {NAME} filled in; repeatable",
  },
  writes: {
    kind: is.paths('PATH'),
    once: true,
    help: 'Fail the step if it exits 0 and has not written this path; --resume runs it again when the path is gone; repeatable',
  },
  checkpoint: {
    kind: is.paths('PATH'),
    once: true,
    help: 'Where the step saves its work, as a glob: if that changed, a stopped step goes on later; repeatable',
  },
  result: {
    kind: is.resultPatterns,
    help: "A column of the report: the first group, or all, of the last match in a line of the step's output; repeatable",
  },
  retries: { kind: is.whole(0, 1000), fallback: '0', help: 'Run a failed step again, up to N times' },
  'retry-growth': {
    kind: is.factor,
    help: 'A retry gets F times the memory or the time that the step ran out of',
  },
  'needs-time': { kind: is.time, help: 'Do not start the step with less than this left in the job' },
  estimate: { kind: is.time, help: 'Expected run time, to order and backfill steps; it never stops one' },
  stall: {
    kind: is.time,
    help: 'Act after this long with no output and no CPU progress; 0 is never (default: 15m)',
  },
  'stall-output': {
    kind: is.time,
    help: 'Act after this long with no output, even if the step uses its CPUs, as ranks in an MPI deadlock do',
  },
  'on-stall': { kind: is.oneOf('warn', 'kill'), fallback: 'warn', help: 'What to do about a stalled step' },
  'unfinished-code': {
    kind: is.whole(1, 255),
    help: 'A step that exits with N has saved its work; --resume runs it again',
  },
  reads: {
    kind: is.repeated('PATH'),
    help: 'Under --resume, run again when this file has changed; repeatable',
  },
  'reads-env': {
    kind: is.repeated('NAME'),
    help: 'Under --resume, run again when this variable has changed; repeatable',
  },
  ignore: {
    kind: is.repeated('NAME'),
    help: "This file or variable is none of the step's inputs or outputs; a glob; repeatable",
  },
  service: {
    kind: is.flag,
    once: true,
    help: 'Run while the steps after it do; they reach it at {NAME.host}:{NAME.port}',
  },
  ready: {
    kind: readiness,
    once: true,
    help: 'When a service is ready: port, started, output:REGEX or command:SHELL (default: port)',
  },
  setup: {
    kind: is.flag,
    once: true,
    help: 'Run once in each job, on every node, before the steps after it',
  },
  pack: {
    kind: is.flag,
    help: 'Run one-rank steps inside one Slurm step a node, not an srun each (default without Slurm, for sweeps and files)',
  },
  torch: { kind: is.flag, help: "Set PyTorch's rendezvous and rank variables" },
} satisfies Table;

/** The options that turn one written step into many. */
export const SWEEP_OPTIONS = new Set(['each', 'each-file', 'each-json', 'table']);

export const STEP_OPTIONS = { ...SRUN_STEP_OPTIONS, ...OWN_STEP_OPTIONS };

export const RUN_OPTIONS = {
  file: { short: 'f', kind: file, once: true, help: 'Read the steps from a YAML or JSON file' },
  commands: { kind: file, once: true, help: 'Read one shell command a line; - is standard input' },
  stream: { kind: is.flag, once: true, help: 'Start each line of --commands as it arrives' },
  set: { kind: is.namedValues, once: true, help: 'Give {NAME} one value for the whole run; repeatable' },
  separator: { kind: is.text('WORD'), fallback: '--and', help: 'The word that starts the next step' },
  together: { kind: is.flag, help: 'Start all steps at once, or refuse the run' },
  'fail-fast': { kind: is.flag, help: 'Stop everything when a step fails' },
  'max-parallel': { kind: is.whole(1, LIMITS.steps), help: 'Most steps at a time' },
  'max-wait': {
    kind: is.time,
    help: "Give up on a step that waits this long for room (default: 10m; no bound behind costep's own steps)",
  },
  'max-idle': {
    kind: is.time,
    help: 'Exit 75 when nothing has run here for this long, and other jobs have all that is left',
  },
  'launch-timeout': {
    kind: is.time,
    help: 'Give up on a launch whose ranks have not started, or a service that is not ready, after this long (default: 10m)',
  },
  stagger: { kind: is.time, fallback: '0', help: 'Least time between two starts' },
  grace: { kind: is.time, fallback: '10s', help: 'Time that ranks get between the signal and the kill' },
  verify: {
    kind: is.oneOf('warn', 'strict', 'off'),
    fallback: 'warn',
    help: 'Check the run against the plan; strict exits 123 unless it held',
  },
  'sacct-wait': {
    kind: is.time,
    fallback: '15s',
    help: 'Longest wait for sacct to record steps that have ended',
  },
  witness: {
    kind: is.flag,
    fallback: 'true',
    help: 'Have each rank report its host, GPUs and CPUs; --no-witness turns it off',
  },
  'run-dir': { kind: is.text('DIR'), help: 'Keep the run record here (default: .costep/JOB/RUN)' },
  resume: { kind: is.flag, help: 'Skip the steps that succeeded in an earlier run and have not changed' },
  'resume-scope': {
    kind: is.oneOf('task', 'shared'),
    help: "In a job array, whose finished steps count: this index's or every index's",
  },
  only: { kind: is.repeated('NAME'), once: true, help: 'Run just the steps that match; repeatable' },
  skip: {
    kind: is.repeated('NAME'),
    once: true,
    help: 'Leave out the steps that match, and those that need only them; repeatable',
  },
  rerun: {
    kind: is.repeated('NAME'),
    once: true,
    help: 'Take the steps that match, and those after them, as not done; repeatable',
  },
  keep: {
    kind: is.repeated('NAME'),
    once: true,
    help: 'Resume, and let the steps that match stand although their inputs have changed; repeatable',
  },
  'stop-on': { kind: is.signal, help: 'Pass this signal on, then stop the run with its steps unfinished' },
  requeue: { kind: is.flag, help: 'Resume, and requeue the job when its time limit cuts the run short' },
  'max-requeues': { kind: is.whole(0, 10_000), fallback: '20', help: 'Most times that --requeue does so' },
  'steps-per-node': { kind: perNode, help: 'Most Slurm steps at a time on one node' },
  report: { kind: file, help: 'Write the verdict as JSON' },
  html: { kind: file, help: 'Write the timeline and the findings as one HTML page' },
  json: { kind: is.flag, once: true, help: 'Print the result as JSON' },
  local: { kind: is.flag, help: 'Use this machine as the allocation, even where Slurm is installed' },
  config: { kind: file, help: 'Read settings from this file' },
  quiet: { short: 'Q', kind: is.flag, help: 'Report only waits, warnings and failures' },
  verbose: { short: 'v', kind: is.flag, help: 'Also show each command line' },
} satisfies Table;

export const PAPER_OPTIONS = {
  allocation: { kind: is.text('HOSTS'), once: true, help: 'Plan for these nodes, with no job' },
  'node-cpus': { kind: perNode, once: true, help: 'CPUs on each of them' },
  'node-gpus': { kind: is.whole(0, 1024), once: true, help: 'GPUs on each of them' },
  'node-mem': { kind: is.memory, once: true, help: 'Memory on each of them' },
  scontrol: { kind: file, once: true, help: 'Plan for a saved `scontrol show job -d`' },
} satisfies Table;

export type StepOptions = Settled<typeof STEP_OPTIONS>;
export type RunOptions = Settled<typeof RUN_OPTIONS>;
export type PaperOptions = Values<typeof PAPER_OPTIONS>;
