import { bashCommand, quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { piece } from '../shell/scripts.ts';
import type { LaunchSpec } from './launcher.ts';
import { editedCommandOf } from './shell-line.ts';

/** What a rank runs: the step's command, with a line's traps, after its node has looked at the step's inputs anew. */
export function commandOf(spec: LaunchSpec): string[] {
  const { inputs = [], prefix = [] } = spec.watched ?? {};
  const { command: edited, hasReaders, hasJobs } = editedCommandOf(spec);
  const endsJobs = Boolean(hasJobs) && waitsForLeftovers(spec);
  const command = [...prefix, ...(hasReaders || endsJobs ? supervised(edited, spec.env, endsJobs) : edited)];
  if (inputs.length === 0) return command;
  const refresh = `_costep() { local name p list; ${piece('refresh_paths')}; }; _costep "\${@:1:${inputs.length}}"`;
  const script = `${refresh}; shift ${inputs.length}; ${execWithUsersOptions(spec.env, '"$@"')}`;
  return bashCommand(script, 'costep', ...inputs, ...command);
}

/**
 * Stays as the parent of a script's shell, which ends with the processes of its `>(...)` still at work. With `endsJobs`
 * it then ends what the script left running.
 */
function supervised(command: string[], env: Environment, endsJobs: boolean): string[] {
  const locals = 'pause=0.2 round=0 signal=TERM p i fd input found others inputs';
  const script = [
    `_costep() { local ${locals}; ${piece('wait_for_readers')}; ${endsJobs ? `${piece('end_jobs')}; ` : ''}}`,
    piece('become_parent'),
    piece('open_readers_pipe'),
    `(export COSTEP_READERS; ${piece('restore_stderr')} {_costep_readers}<&-; ${execWithUsersOptions(env, '"$@"')})`,
    '_costep_code=$?; _costep; exit $_costep_code',
  ];
  return bashCommand(script.join('; '), 'costep', ...command);
}

/** srun and mpirun wait for whatever keeps a rank's output open, and only proctrack/cgroup ends it. */
function waitsForLeftovers({ step, allocation }: LaunchSpec): boolean {
  return step.launcher === 'srun' ? !allocation.job?.tracksByCgroup : step.sharedBecause === 'mpirun';
}

/** bash passes these variables on with its own options in them, where they were exported to it. */
export function execWithUsersOptions(env: Environment, words: string): string {
  const options = ['SHELLOPTS', 'BASHOPTS'].flatMap((name) =>
    env[name] === undefined ? [] : `${name}=${quote(env[name])} `,
  );
  return `exec -- ${options.length > 0 ? `/usr/bin/env ${options.join('')}` : ''}${words}`;
}
