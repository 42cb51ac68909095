import { mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Refusal, reasonOf, unlessRefused } from '../base/errors.ts';
import { findProgram, isProgram, readIfThere, writeAtomically } from '../base/files.ts';
import { smallHash } from '../base/hash.ts';
import { unique } from '../base/lists.ts';
import { ownCommand } from '../base/own-command.ts';
import { BASH, commandLine, quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import become from './become.sh';
import { CALLED_AS, MPIRUN_NAMES, SHIM_PREFIX } from './path.ts';
import body from './shim.sh';
import versionScript from './srun-version.sh';

/** Lmod's `ml` calls `module`. */
const LOADING_FUNCTIONS = ['module', 'spack', 'conda'];

/** What a step gets, so that an srun or mpirun of its own reaches costep. */
export interface StepShim {
  /** It has mpirun only where there is a real one, since scripts look for that. */
  folder: string;
  withMpirun: string;
  /** Exported functions, by which a bash script reaches the shim's mpirun whatever it has done to PATH. */
  mpirunFunctions: Record<string, string>;
  /** The exported functions that load modules, made to leave the shim first. */
  functions: Record<string, string>;
}

/** Writes the shim of `costep shim`, and returns its folder. */
export function writeShim(env: Environment, withMpirun: boolean): string {
  return writeFolder(standIns(['srun', ...(withMpirun ? ['mpirun', 'mpiexec'] : [])], false), env);
}

export function writeStepShim(env: Environment, withSrun: boolean): StepShim {
  const real = findProgram('mpirun', env.PATH) ?? findProgram('mpiexec', env.PATH);
  const sruns = withSrun ? ['srun'] : [];
  const isBeside = (name: string) => real && isProgram(join(dirname(real), name));
  const mpiruns = unique(['mpirun', 'mpiexec', ...MPIRUN_NAMES.filter(isBeside)]);
  const withMpirun = writeFolder(standIns([...sruns, ...mpiruns], true), env);
  const first = `! type -P mpirun >/dev/null || [[ $PATH == ${quote(withMpirun)}:* ]] || PATH=${quote(withMpirun)}:$PATH`;
  const functions = LOADING_FUNCTIONS.flatMap((name) => {
    const [variable, inner] = [`BASH_FUNC_${name}%%`, `_costep_step_${name}`];
    const text = env[variable];
    if (!text || text.includes(inner)) return [];
    return [[variable, `() { ${inner} ${text}\n${inner} "$@"; set -- $?; ${first}; return $1\n}`]];
  });
  const calling = (name: string) => [`BASH_FUNC_${name}%%`, `() { ${quote(join(withMpirun, name))} "$@"\n}`];
  return {
    folder: real ? withMpirun : writeFolder(standIns(sruns, true), env),
    withMpirun,
    mpirunFunctions: Object.fromEntries(['mpirun', 'mpiexec'].map(calling)),
    functions: Object.fromEntries(functions),
  };
}

let versionFolder: string | undefined;

/** The folder of an srun that gives its release in words that Open MPI 5 can read. Most sites need none. */
export function versionShim(env: Environment): string | undefined {
  versionFolder ??= unlessRefused(() => writeFolder(new Map([['srun', versionScript]]), env));
  return versionFolder;
}

function standIns(tools: string[], isForSteps: boolean): Map<string, string> {
  const script = (tool: string) =>
    [
      `#!${BASH} -p`,
      `_costep_tool=${tool} _costep_verb=${tool === 'srun' || tool === 'mpiexec' ? tool : 'mpirun'}`,
      `_costep_variable=${isForSteps ? `${CALLED_AS}=${tool}` : ''}`,
      `_costep_command=(${commandLine(ownCommand())})`,
      become,
      body,
    ].join('\n');
  return new Map(tools.map((tool) => [tool, script(tool)]));
}

/**
 * Returns a folder that holds these executables. That is never under /tmp, which may forbid programs, and because
 * PATH travels to other nodes, where anyone could make a folder of that name and put programs in it.
 */
function writeFolder(scripts: Map<string, string>, env: Environment): string {
  // Each installation and release has a folder of its own, so a running job's shim never changes.
  const name = `${SHIM_PREFIX}${smallHash([...scripts.values()].join()).toString(36)}`;
  const cache = env.XDG_CACHE_HOME || (env.HOME && join(env.HOME, '.cache'));
  const faults: string[] = [];
  for (const parent of [...(cache ? [join(cache, 'costep')] : []), '.costep']) {
    const folder = resolve(parent, name);
    const fault = [...scripts].map(([tool, script]) => install(folder, tool, script)).find(Boolean);
    if (!fault) return folder;
    faults.push(`${parent}: ${fault}`);
  }
  throw new Refusal(
    `cannot write the shim (${faults.join('; ')}). Set XDG_CACHE_HOME to a folder of your own.`,
  );
}

/** The line of shell that puts `folder` first on PATH, and with `keepsFirst` keeps it there where the shell can. */
export function pathLine(folder: string, shell: 'sh' | 'csh', keepsFirst: boolean): string {
  const word = quote(folder);
  if (shell === 'csh') return `if ( "$path[1]" != ${word} ) set path = ( ${word} $path:q ); rehash`;
  const line = `case "$PATH" in ${word}:*) ;; *) PATH=${word}:"$PATH" ;; esac; export PATH`;
  return keepsFirst ? `${line}; ${keepingFirst(word)}` : line;
}

/**
 * An MPI module puts its own folder first. bash's traps move the shim back, unless the user has taken it out: DEBUG
 * before each command, and RETURN after `source`, since a `( )` may come next. Traps reach no subshell and no child
 * script, so the functions that load modules do the same as they return.
 * A function named mpirun would not do: `mpirun &` would then be a subshell, which `kill $!` ends in mpirun's place.
 */
function keepingFirst(word: string): string {
  const isBehind = `$PATH == *:${word}:* && $PATH != ${word}:*`;
  const moveBack = `{ [[ ! ( ${isBehind} ) ]] || PATH=${word}:\${PATH%%:${word}:*}:\${PATH#*:${word}:}; } 2>/dev/null`;
  const traps = `[ -n "$(trap -p DEBUG RETURN)" ] || trap ${quote(moveBack)} DEBUG RETURN`;
  const functions = LOADING_FUNCTIONS.map((name) => {
    // The old body lies within the new one, so that an exported function stays whole.
    const rest = quote(`; _costep_${name} "$@"; set -- $?; ${moveBack}; return $1; }`);
    const wrap = `eval "${name}() { _costep_$(declare -f ${name})"${rest}`;
    return `! declare -F ${name} >/dev/null || case $(declare -f ${name}) in *_costep_*) ;; *) ${wrap} ;; esac`;
  });
  return `[ -z "\${BASH_VERSION-}" ] || { ${[traps, ...functions].join('; ')}; }`;
}

/** Returns why the folder cannot serve, if it cannot. */
function install(folder: string, tool: string, script: string): string | undefined {
  if (folder.includes(':')) return 'PATH cannot hold a name with a colon';
  const path = join(folder, tool);
  try {
    if (readIfThere(path) !== script || !isProgram(path)) {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeAtomically(path, script, 0o700);
    }
  } catch (error) {
    return reasonOf(error);
  }
  return isProgram(path) ? undefined : 'programs may not run from there';
}
