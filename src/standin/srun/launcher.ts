import type { Launch, Launcher, LaunchSpec, RunSpec } from '../../launchers/launcher.ts';
import { NO_FILES } from '../../launchers/outputs.ts';
import { reportsFor } from '../../launchers/wrapper.ts';
import type { RealTool } from '../line/real-tool.ts';
import { type LineState, StandInAttempt } from './attempt.ts';
import { amendLine, takesWrapper } from './command.ts';
import type { LineResources } from './rules.ts';
import { wrapExactly } from './wrapper.ts';

/** Starts one line of `costep srun`. srun keeps the line's output, its files and its exit code to itself. */
export function standInLauncher(resources: LineResources, srun: RealTool, state: LineState): Launcher {
  const { srunOptions } = resources;
  const reportsFolder = ({ hostfile }: LaunchSpec) =>
    takesWrapper(srunOptions) && srunOptions.has('output', 'error') ? `${hostfile}.reports` : undefined;

  const describe = (spec: LaunchSpec): Launch => {
    const { options, env, restored, hostfile } = amendLine(resources, spec);
    const { watched, step } = spec;
    const isWrapped = watched && takesWrapper(srunOptions);
    const command = isWrapped
      ? wrapExactly({ ...spec, watched }, restored, reportsFolder(spec))
      : step.command;
    // Reports by file may never come, so the record does not promise them.
    const reports = reportsFolder(spec) ? 'start' : reportsFor(spec);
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
        new StandInAttempt(spec, describe(spec), context, emit, state, reportsFolder(spec)).handle,
      async close() {},
    }),
  };
}
