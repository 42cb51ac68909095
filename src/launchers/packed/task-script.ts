import { resolve } from 'node:path';
import { LIMITS } from '../../base/limits.ts';
import type { OutputPattern } from '../../base/output-pattern.ts';
import { BASH, bashCommand } from '../../base/shell.ts';
import type { Environment } from '../../base/tool.ts';
import type { LaunchSpec } from '../launcher.ts';
import { lineOf, onlyProgramOf } from '../shell-line.ts';
import { commandOf } from '../step-command.ts';
import type { StepOutput } from '../step-output.ts';
import type { NodeView } from './node-view.ts';
import { asciiWord } from './protocol.ts';

interface Becoming {
  text: string;
  /** To count as proven once it has started. */
  program?: string;
}

/** These differ from task to task. The others seldom do, and are the lane's `setup`. */
const OF_ONE_TASK = /^(COSTEP_(STEP|CLAIM|PORT|AFTER|EACH_.*)|SLURM_JOB_NAME)$/;

/** bash cannot set these itself. */
const NEEDS_ENV = /^(SHELLOPTS|BASHOPTS|BASH_VERSINFO|E?UID|PPID|\d.*|.*\W.*)$/s;

/** These do the same in any shell. */
const STATELESS_BUILTINS = new Set(['echo', 'true', 'false']);

/** bash's other builtins and reserved words, as far as they are plain words. */
const SHELLS_OWN = new Set(
  `: . alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare dirs disown do
   done elif else enable esac eval exec exit export fc fg fi for function getopts hash help history if in jobs kill let
   local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend test
   then time times trap type typeset ulimit umask unalias unset until wait while`.split(/\s+/),
);

/** With one of these, a new bash does more than run the line, or runs it differently. */
const SHELL_SETTINGS = ['BASH_ENV', 'SHELLOPTS', 'BASHOPTS', 'POSIXLY_CORRECT', 'BASH_COMPAT', 'EXECIGNORE'];

/** The bash by which a task's process enters its folder, sets `variables`, opens its own files, and becomes its step's command. */
export function taskScript(
  spec: LaunchSpec,
  variables: Environment,
  output: StepOutput,
  view: NodeView,
): Becoming & { setup: string } {
  const { chdir } = spec.step.options;
  const throughEnv: string[] = [];
  const folder = chdir ? `w_enter ${asciiWord(resolve(chdir))};` : '';
  const pid = spec.allocation.kind === 'local' ? '' : 'export SLURM_TASK_PID=$BASHPID;';
  const [own, usual]: [string[], string[]] = [[], []];
  for (const name in variables) (OF_ONE_TASK.test(name) ? own : usual).push(name);
  const setup = assignments(usual, variables, throughEnv);
  const before = `${folder}eval "$w_setup";${assignments(own, variables, throughEnv)}${pid}${redirections(output)}`;
  if (throughEnv.length > 0)
    return { setup, text: before + exec(['/usr/bin/env', ...throughEnv, ...commandOf(spec)]) };
  const { text, program } = becomingCommand(spec, variables, view);
  return { setup, text: before + text, program };
}

function redirections(output: StepOutput): string {
  const { out, err, append } = output.outputs;
  const open = (file: OutputPattern, descriptor: 1 | 2) => {
    const path = asciiWord(file.path(output.factsOf()));
    // A file without %t may be shared, and costep has emptied it.
    const mode = append || !file.has('t') ? '>>' : '>';
    return `w_make_folder_of ${path};exec ${descriptor}${mode}${path}||exit;`;
  };
  const first = out?.perRank ? open(out, 1) : '';
  if (!err?.perRank) return first;
  return `${first}${err === out ? 'exec 2>&1;' : open(err, 2)}`;
}

/** Those that bash cannot set are added to `throughEnv`. */
function assignments(names: string[], variables: Environment, throughEnv: string[]): string {
  let [set, unset] = ['', ''];
  for (const name of names) {
    const value = variables[name];
    if (value === undefined) unset += ` ${name}`;
    else if (NEEDS_ENV.test(name)) throughEnv.push(`${name}=${value}`);
    else set += ` ${name}=${asciiWord(value)}`;
  }
  return `${set && `export${set};`}${unset && `unset${unset};`}`;
}

/**
 * Starting a new bash is about half of what a short task costs its node, so one plain command does without. Only a
 * program that has run before is started so, since a new bash says better why one cannot be.
 */
function becomingCommand(spec: LaunchSpec, variables: Environment, view: NodeView): Becoming {
  const command = commandOf(spec);
  const line = lineOf(spec.step);
  const name = line === undefined ? command[0] : command[3] === line && onlyProgramOf(line, spec.env);
  if (!name || name === BASH) return { text: exec(command) };
  const program = name.includes('/') ? resolve(spec.step.options.chdir ?? '.', name) : name;
  const isProven = view.proven.has(program);
  if (line === undefined)
    return { text: exec(isProven ? command : bashCommand('exec -- "$@"', 'costep', ...command)), program };
  const isSet = (setting: string) => (variables[setting] ?? spec.env[setting]) !== undefined;
  if (/^[-%]|=/.test(name) || SHELLS_OWN.has(name) || SHELL_SETTINGS.some(isSet) || view.hasBashEnv)
    return { text: exec(command) };
  if (STATELESS_BUILTINS.has(name)) return { text: line };
  // bash tells a program its path in $_.
  const direct = `w_find_program ${name}&&_=$w_program exec ${line};`;
  return { text: (isProven || line.length > LIMITS.wordBytes ? direct : '') + exec(command), program };
}

function exec(words: readonly string[]): string {
  return `exec -- ${words.map(asciiWord).join(' ')}`;
}
