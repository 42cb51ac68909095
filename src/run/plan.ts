import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import { print, printJsonPieces } from '../base/output.ts';
import { isSupport } from '../base/support.ts';
import { say } from '../base/voice.ts';
import { withPrograms } from '../launchers/preflight.ts';
import { launcherOf } from '../launchers/registry.ts';
import { makePlan, type Planned } from '../placement/plan.ts';
import { freePort } from '../placement/rendezvous.ts';
import type { Step } from '../placement/step.ts';
import { screenOf } from '../report/layout.ts';
import { type PlanView, planJson, planLines } from '../report/plan.ts';
import { resumeNotes, whyItRuns } from '../report/resuming.ts';
import type { Request } from '../request/request.ts';
import { NoAllocation } from '../slurm/discover.ts';
import { discoverJob } from './prepare.ts';
import { prepareRun } from './prepare-run.ts';

/** Prints what a run of this request would do. */
export async function printPlan(request: Request): Promise<number> {
  const view = await planOf(request);
  if (request.options.json) printJsonPieces(planJson(view));
  else print(planLines(view, screenOf(process.stdout), request.options.verbose));
  return 0;
}

/** The run's notes are said on the way. */
async function planOf(request: Request): Promise<PlanView> {
  const env = { ...process.env };
  const job = await discoverJob(request, env).catch(suggestPaper);
  const { prepared, decisions } = await prepareRun(request, job);
  const { done, all, skipsDone } = decisions;
  const { allocation, nodeSet, positions, notes, steps } = prepared;
  const { together, 'max-parallel': maxParallel } = request.options;
  // Nodes on paper may have other programs than this machine.
  const found = allocation.kind === 'paper' ? steps : withPrograms(steps, env, done);
  for (const note of [...notes, ...resumeNotes(decisions)]) say(note);
  const plan = makePlan(found, nodeSet, { positions, done, together, maxParallel });

  const folder = resolve('.costep', 'plan');
  const ports = new Set<number>();
  const launchOf = ({ step, placement }: Planned) => {
    const port = freePort(`${allocation.job?.id} ${step.name}`, ports);
    ports.add(port);
    const hostfile = `${folder}/${pathPart(step.name)}.hosts`;
    const own = { step, placement, port, hostfile, serial: step.index };
    return launcherOf(step).describe({ ...own, allocation, nodeSet, env, lone: request.lone });
  };
  const whyRuns = ({ index }: Step) => {
    const decision = skipsDone && !isSupport(steps[index] as Step) ? all[index] : undefined;
    return decision && whyItRuns(decision.state, decision.step.name, decision.needs.waitsFor);
  };
  return { plan, allocation, launchOf, whyRuns };
}

/** A plan needs no job, so on a login node it has a better way out than a run has. */
function suggestPaper(error: unknown): never {
  if (!(error instanceof NoAllocation)) throw error;
  throw new Refusal(
    `${error.message}\nTo plan with no job, describe its nodes: --allocation 'n[1-3]' --node-cpus 32 --node-gpus 4`,
    error.exitCode,
  );
}
