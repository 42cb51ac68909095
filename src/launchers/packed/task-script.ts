import { resolve } from 'node:path';
import type { OutputPattern } from '../../base/output-pattern.ts';
import type { Environment } from '../../base/tool.ts';
import { usesGpus } from '../../placement/shape.ts';
import { exportsOf, stepVariables } from '../environment.ts';
import type { LaunchSpec } from '../launcher.ts';
import type { Outputs, RankFacts } from '../outputs.ts';
import { hidingGpus } from '../wrapper.ts';
import { asciiWord } from './protocol.ts';
import { FOR_TASKS_ONLY } from './script.ts';
import { type CommandSetting, type TaskCommand, taskCommand } from './task-command.ts';

/** What the worker adds to a step. */
export interface TaskSetting extends Pick<CommandSetting, 'proven'> {
  /** As `WorkerSite.taskVariables` gives them. */
  variables: Environment;
  /** The variables that name its GPUs. */
  gpus: Environment;
  /** The paths of its standard output and error, where those are not the lane's. */
  pipes: string[];
  /** The files that the task opens itself. */
  files: Outputs;
  facts: RankFacts;
  hasBashEnv: boolean;
}

/** bash cannot set these itself. */
const NEEDS_ENV = /^(SHELLOPTS|BASHOPTS|BASH_VERSINFO|E?UID|PPID|\d.*|.*\W.*)$/s;

/** The bash that a task's process runs. */
export function taskScript(spec: LaunchSpec, setting: TaskSetting): TaskCommand {
  const { name: stepName, named, options, shape } = spec.step;
  const { gpus, pipes, files, facts } = setting;
  const variables: Environment = {
    ...keptFromWorker(spec),
    ...(spec.shim && options.export === 'ALL' && { PATH: `${spec.shim.folder}:${spec.env.PATH}` }),
    COSTEP_RANK: '0',
    COSTEP_LOCAL_RANK: '0',
    COSTEP_GPU: usesGpus(shape) ? '0' : undefined,
    ...setting.variables,
    ...hidingGpus(spec),
    ...(named && spec.allocation.kind !== 'local' && { SLURM_JOB_NAME: stepName }),
    ...stepVariables(spec),
    ...gpus,
  };
  const throughEnv: string[] = [];
  const folder = options.chdir ? `w_enter ${asciiWord(resolve(options.chdir))};` : '';
  const pid = spec.allocation.kind === 'local' ? '' : 'export SLURM_TASK_PID=$BASHPID;';
  const piping = pipes.length > 0 ? `exec >${pipes[0]} 2>${pipes[1]}||exit;` : '';
  const before = piping + folder + assignments(variables, throughEnv) + pid + redirections(files, facts);
  const isSet = (name: string) =>
    (variables[name] ?? spec.env[name]) !== undefined || (name === 'BASH_ENV' && setting.hasBashEnv);
  const { text, program } = taskCommand(spec, { throughEnv, isSet, proven: setting.proven });
  return { text: before + text, program };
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
  const open = (file: OutputPattern, descriptor: 1 | 2) => {
    const path = asciiWord(file.path(facts));
    // A file without %t may be shared, and costep has emptied it.
    const mode = append || !file.has('t') ? '>>' : '>';
    return `w_make_folder_of ${path};exec ${descriptor}${mode}${path}||exit;`;
  };
  const first = out ? open(out, 1) : '';
  if (!err) return first;
  return `${first}${err === out ? 'exec 2>&1;' : open(err, 2)}`;
}
