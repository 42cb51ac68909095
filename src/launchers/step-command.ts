import { BASH, bashCommand, quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { piece } from '../shell/scripts.ts';
import type { LaunchSpec } from './launcher.ts';
import { shellLineOf } from './shell-line.ts';

/** What a rank runs: the step's command, with a line's traps, after its node has looked at the step's inputs anew. */
export function commandOf(spec: LaunchSpec): string[] {
  const line = shellLineOf(spec);
  const { inputs = [], prefix = [] } = spec.watched ?? {};
  const command = [...prefix, ...(line === undefined ? spec.step.command : [BASH, '--norc', '-c', line])];
  if (inputs.length === 0) return command;
  const refresh = `_costep() { local name p list; ${piece('refresh_paths')}; }; _costep "\${@:1:${inputs.length}}"`;
  const script = `${refresh}; shift ${inputs.length}; ${execWithUsersOptions(spec.env, '"$@"')}`;
  return bashCommand(script, 'costep', ...inputs, ...command);
}

/** bash passes these variables on with its own options in them, where they were exported to it. */
export function execWithUsersOptions(env: Environment, words: string): string {
  const options = ['SHELLOPTS', 'BASHOPTS'].flatMap((name) =>
    env[name] === undefined ? [] : `${name}=${quote(env[name])} `,
  );
  return `exec -- ${options.length > 0 ? `/usr/bin/env ${options.join('')}` : ''}${words}`;
}
