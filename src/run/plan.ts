import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { withPrograms } from '../launchers/preflight.ts';
import { launcherOf } from '../launchers/registry.ts';
import { makePlan, type Planned } from '../placement/plan.ts';
import { freePort } from '../placement/rendezvous.ts';
import type { Step } from '../placement/step.ts';
import type { PlanView } from '../report/plan.ts';
import type { ParsedArguments } from '../request/request.ts';
import { NoAllocation } from '../slurm/discover.ts';
import { discoverJob, fitSteps, type Prepared } from './prepare.ts';

/** What a run of this request would do. Its notes are said on the way. */
export async function planOf(parsed: ParsedArguments): Promise<PlanView> {
  const env = { ...process.env };
  const { prepared, done, whyRuns } = await preparePlan(parsed, env).catch(suggestPaper);
  const { request, allocation, nodeSet, positions, notes, steps } = prepared;
  const { options } = request;
  for (const note of notes) say(note);
  const found = allocation.kind === 'paper' ? steps : located(steps, done);
  const plan = makePlan(found, nodeSet, {
    positions,
    done,
    together: options.together,
    maxParallel: options['max-parallel'],
  });

  const ports = new Set<number>();
  const folder = resolve('.costep', 'plan');
  const launchOf = ({ step, placement }: Planned) => {
    const port = freePort(`${allocation.job?.id} ${step.name}`, ports);
    ports.add(port);
    const stem = `${folder}/${pathPart(step.name)}`;
    return launcherOf(step).describe({
      step,
      placement,
      allocation,
      nodeSet,
      env,
      port,
      serial: step.index,
      hostfile: `${stem}.hosts`,
      lone: request.lone,
    });
  };
  return { plan, allocation, launchOf, whyRuns };
}

/** The code that reads earlier runs is loaded only for a plan that depends on them. */
async function preparePlan(
  parsed: ParsedArguments,
  env: Environment,
): Promise<{ prepared: Prepared; done?: ReadonlySet<number> } & Pick<PlanView, 'whyRuns'>> {
  const { options } = parsed.request;
  const job = await discoverJob(parsed, env);
  if (!(options.resume || options.requeue || options.rerun || options.only || options.skip))
    return { prepared: await fitSteps(parsed.request, job, env) };
  const { prepareRun } = await import('./prepare-run.ts');
  const { whyItRuns } = await import('../report/resuming.ts');
  const { prepared, resume } = await prepareRun(parsed.request, job, env);
  const steps = prepared.steps.map((step) => resume.adapted(step));
  return {
    prepared: { ...prepared, steps, notes: [...prepared.notes, ...resume.notes] },
    done: resume.done,
    whyRuns({ index }) {
      const decision = resume.decisions[index];
      return resume.skipsDone && decision ? whyItRuns(decision) : undefined;
    },
  };
}

/** A plan needs no job, so on a login node it has a better way out than a run has. */
function suggestPaper(error: unknown): never {
  if (!(error instanceof NoAllocation)) throw error;
  throw new Refusal(
    `${error.message}\nTo plan with no job, describe its nodes: --allocation 'n[1-3]' --node-cpus 32 --node-gpus 4`,
    error.exitCode,
  );
}

/** A plan may be made before its programs are built, so what a run would refuse is only a warning. */
function located(steps: Step[], done?: ReadonlySet<number>): Step[] {
  try {
    return withPrograms(steps, process.env, done);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(`costep run would refuse this. ${error.message}`);
    return steps;
  }
}
