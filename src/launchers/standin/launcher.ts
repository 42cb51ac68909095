import type { PlainSrun } from '../../standin/real-srun.ts';
import type { Ruling } from '../../standin/rules.ts';
import type { Launch, Launcher, LaunchSpec, RunSpec } from '../launcher.ts';
import { NO_FILES } from '../outputs.ts';
import { reportsFor } from '../wrapper.ts';
import { type LineState, StandInAttempt } from './attempt.ts';
import { amendLine, takesWrapper } from './command.ts';
import { wrapExactly } from './wrapper.ts';

/** Starts one line of `costep srun`. srun keeps the line's output, its files and its exit code to itself. */
export function standInLauncher(ruling: Ruling, srun: PlainSrun, state: LineState): Launcher {
  const { wishes } = ruling;
  const reportsFile = ({ hostfile }: LaunchSpec) =>
    takesWrapper(wishes) && wishes.has('output', 'error') ? `${hostfile}.reports` : undefined;

  const describe = (spec: LaunchSpec): Launch => {
    const { options, env, restored, hostfile } = amendLine(ruling, spec);
    const { watched, step } = spec;
    const isWrapped = watched && takesWrapper(wishes);
    const command = isWrapped ? wrapExactly({ ...spec, watched }, restored, reportsFile(spec)) : step.command;
    // Reports by file may never come, so the record does not promise them.
    const reports = reportsFile(spec) ? 'start' : reportsFor(spec);
    return {
      commands: [[srun.path, ...options, '--', ...command]],
      env: {
        ...Object.fromEntries(Object.keys(spec.env).map((name) => [name, undefined])),
        ...srun.env,
        ...env,
      },
      files: hostfile ? [{ path: spec.hostfile, lines: hostfile }] : [],
      outputs: NO_FILES,
      reports: isWrapped ? reports : 'none',
    };
  };

  return {
    names: ['srun'],
    choose: () => ({ launcher: 'srun' }),
    describe,
    open: async (context) => ({
      start: (spec: RunSpec, emit) =>
        new StandInAttempt(spec, describe(spec), context, emit, state, reportsFile(spec)).handle,
      async close() {},
    }),
  };
}
