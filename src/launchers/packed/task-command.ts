import { resolve } from 'node:path';
import { LIMITS } from '../../base/limits.ts';
import { BASH, bashCommand } from '../../base/shell.ts';
import type { LaunchSpec } from '../launcher.ts';
import { lineOf, onlyProgramOf } from '../shell-line.ts';
import { commandOf } from '../step-command.ts';
import { asciiWord } from './protocol.ts';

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

export interface CommandSetting {
  /** `NAME=VALUE` for the variables that bash cannot set. */
  throughEnv: string[];
  /** Whether the task has this variable. */
  isSet: (name: string) => boolean;
  /** The programs that the worker has started before. */
  proven: ReadonlySet<string>;
}

export interface TaskCommand {
  text: string;
  /** To count as proven once it has started. */
  program?: string;
}

/**
 * The bash by which a task's process becomes its step's command. Starting a new bash is about half of what a short task
 * costs its node, so one plain command does without. Only a program that has run before is started so, since a new bash
 * says better why one cannot be.
 */
export function taskCommand(spec: LaunchSpec, setting: CommandSetting): TaskCommand {
  const { throughEnv, isSet, proven } = setting;
  const command = commandOf(spec);
  if (throughEnv.length > 0) return { text: exec(['/usr/bin/env', ...throughEnv, ...command]) };
  const line = lineOf(spec.step);
  const name = line === undefined ? command[0] : command[3] === line && onlyProgramOf(line, spec.env);
  if (!name || name === BASH) return { text: exec(command) };
  const program = name.includes('/') ? resolve(spec.step.options.chdir ?? '.', name) : name;
  if (line === undefined)
    return {
      text: exec(proven.has(program) ? command : bashCommand('exec -- "$@"', 'costep', ...command)),
      program,
    };
  if (/^[-%]|=/.test(name) || SHELLS_OWN.has(name) || SHELL_SETTINGS.some(isSet))
    return { text: exec(command) };
  if (STATELESS_BUILTINS.has(name)) return { text: line };
  // bash tells a program its path in $_.
  const direct = `w_find_program ${name}&&_=$w_program exec ${line};`;
  return {
    text: (proven.has(program) || line.length > LIMITS.wordBytes ? direct : '') + exec(command),
    program,
  };
}

function exec(words: readonly string[]): string {
  return `exec -- ${words.map(asciiWord).join(' ')}`;
}
