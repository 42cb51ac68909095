import { resolve } from 'node:path';
import type { Environment } from '../../base/tool.ts';
import { usesGpus } from '../../placement/shape.ts';
import { exportsOf, stepVariables } from '../environment.ts';
import type { LaunchSpec } from '../launcher.ts';
import { type OutputFile, type Outputs, pathOf, type RankFacts } from '../outputs.ts';
import { hidingGpus } from '../wrapper.ts';
import { FOR_TASKS_ONLY } from './command.ts';
import { asciiWord } from './protocol.ts';

/** The bash that a task's process runs. A lane keeps `setup`, so what rarely changes is sent only when it does. */
export interface TaskScript {
  setup: string;
  run: string;
}

const SAME_FOR_MANY = /^COSTEP_(SIZE|HEAD_HOST|JOURNAL)$/;
/** bash cannot set these itself. */
const NEEDS_ENV = /^(SHELLOPTS|BASHOPTS|BASH_VERSINFO|E?UID|PPID|\d.*|.*\W.*)$/s;

/** `files` are those that the task opens itself, and `gpus` the variables that name its GPUs. */
export function taskScript(
  spec: LaunchSpec,
  gpus: Environment,
  files: Outputs,
  facts: RankFacts,
): TaskScript {
  const { command, options } = spec.step;
  const common: Environment = {
    ...keptFromWorker(spec),
    ...slurmVariables(spec),
    ...hidingGpus(spec),
    ...gpus,
  };
  const own: Environment = spec.step.named ? { SLURM_JOB_NAME: spec.step.name } : {};
  for (const [name, value] of Object.entries(stepVariables(spec))) {
    if (SAME_FOR_MANY.test(name)) common[name] = value;
    else if (!(name in gpus)) own[name] = value;
  }
  const throughEnv: string[] = [];
  const folder = options.chdir ? `w_enter ${asciiWord(resolve(options.chdir))};` : '';
  const setup = `${folder}${assignments(common, throughEnv)}`;
  const variables = `${assignments(own, throughEnv)}export SLURM_TASK_PID=$BASHPID;`;
  const words = [...(throughEnv.length > 0 ? ['/usr/bin/env', ...throughEnv] : []), ...command];
  return { setup, run: `${variables}${redirections(files, facts)}exec -- ${words.map(asciiWord).join(' ')}` };
}

/** As a one-rank step of its own would have them. The worker's describe the whole node. */
function slurmVariables({ step, placement, env, allocation }: LaunchSpec): Environment {
  const { shape } = step;
  const gpus = placement.shares[0]?.gpus.length ?? 0;
  return {
    COSTEP_RANK: '0',
    COSTEP_LOCAL_RANK: '0',
    COSTEP_GPU: usesGpus(shape) ? '0' : undefined,
    SLURM_CPUS_PER_TASK: String(shape.cpusPerRank),
    SLURM_CPUS_ON_NODE: String(shape.cpusPerRank),
    SLURM_JOB_NAME: env.SLURM_JOB_NAME,
    SLURM_JOB_NUM_NODES: env.SLURM_JOB_NUM_NODES,
    SLURM_NTASKS_PER_NODE: (shape.maxPerNode ?? env.SLURM_NTASKS_PER_NODE) ? '1' : undefined,
    SLURM_OVERCOMMIT: undefined,
    SLURM_GPUS: undefined,
    ...(gpus > 0 && allocation.release.bindsGpus && { SLURM_GPUS_ON_NODE: String(gpus) }),
    ...(shape.memoryPerNode > 0 && { SLURM_MEM_PER_NODE: String(shape.memoryPerNode) }),
    ...(shape.memoryPerRank > 0 && {
      SLURM_MEM_PER_CPU: String(shape.memoryPerRank / shape.cpusPerRank),
      SLURM_MEM_PER_NODE: undefined,
    }),
  };
}

const keptNames = new WeakMap<Environment, string[]>();

function keptFromWorker({ env, step }: LaunchSpec): Environment {
  const names = keptNames.get(env) ?? Object.keys(env).filter((name) => FOR_TASKS_ONLY.test(name));
  keptNames.set(env, names);
  const exported = names.filter((name) => exportsOf(step.options).only?.includes(name) ?? true);
  return Object.fromEntries(exported.map((name) => [name, env[name]]));
}

/** Those that bash cannot set are added to `throughEnv`. */
function assignments(variables: Environment, throughEnv: string[]): string {
  let [set, unset] = ['', ''];
  for (const name in variables) {
    const value = variables[name];
    if (value === undefined) unset += ` ${name}`;
    else if (NEEDS_ENV.test(name)) throughEnv.push(`${name}=${value}`);
    else set += ` ${name}=${asciiWord(value)}`;
  }
  return `${set && `export${set};`}${unset && `unset${unset};`}`;
}

function redirections({ out, err, append }: Outputs, facts: RankFacts): string {
  const open = (file: OutputFile, descriptor: 1 | 2) => {
    const path = asciiWord(pathOf(file, facts));
    // A file without %t may be shared, and costep has emptied it.
    const mode = append || !/%\d*t/.test(file.pattern) ? '>>' : '>';
    return `w_make_folder_of ${path};exec ${descriptor}${mode}${path}||exit;`;
  };
  const first = out ? open(out, 1) : '';
  if (!err) return first;
  return `${first}${err === out ? 'exec 2>&1;' : open(err, 2)}`;
}
