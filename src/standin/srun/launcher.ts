import type { Launch, RunSpec } from '../../launchers/launcher.ts';
import { NO_FILES } from '../../launchers/outputs.ts';
import { reportsFor } from '../../launchers/wrapper.ts';
import { lineRankCommand } from '../line/rank.ts';
import type { RealTool } from '../line/real-tool.ts';
import type { PlacedLine } from '../line/run.ts';
import { StandInAttempt } from './attempt.ts';
import { amendLine, takesWrapper } from './command.ts';
import type { LineResources } from './rules.ts';
import { withinClaim } from './shared.ts';

/** Starts one line of `costep srun`. srun keeps the line's output, its files and its exit code to itself. */
export function srunStandIn(resources: LineResources, srun: RealTool): PlacedLine['open'] {
  const { srunOptions } = resources;
  const isFiled = takesWrapper(srunOptions) && srunOptions.has('output', 'error');
  return (context, state) => (spec, emit) => {
    const reportsTo = isFiled ? `${spec.hostfile}.reports` : undefined;
    const launch = launchOf(resources, srun, spec, reportsTo);
    return new StandInAttempt({ ...spec, env: srun.env }, launch, context, emit, state, reportsTo).handle;
  };
}

function launchOf(resources: LineResources, srun: RealTool, spec: RunSpec, reportsTo?: string): Launch {
  const { options, env, restored, hostfile } = amendLine(resources, spec);
  const isWrapped = takesWrapper(resources.srunOptions);
  const rank = { rank: '$SLURM_PROCID', restored, isWitness: spec.watched.witness, reportsTo };
  const command = isWrapped ? withinClaim(spec, resources, lineRankCommand(spec, rank)) : spec.step.command;
  // Reports by file may never come, so the record does not promise them.
  const reports = reportsTo ? 'start' : reportsFor(spec);
  return {
    commands: [[srun.path, ...options, '--', ...command]],
    env,
    files: hostfile ? [{ path: spec.hostfile, lines: hostfile }] : [],
    outputs: NO_FILES,
    reports: isWrapped ? reports : 'none',
  };
}
