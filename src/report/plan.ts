import { basename, dirname } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { groupBy, maxOf, present, unique } from '../base/lists.ts';
import { commandLine, quote } from '../base/shell.ts';
import { count, duration, listed, number, printable } from '../base/words.ts';
import type { Launch } from '../launchers/launcher.ts';
import { MPIRUN_LINE } from '../launchers/mpirun/own-call.ts';
import type { Plan, Planned } from '../placement/plan.ts';
import type { SharedReason, Step } from '../placement/step.ts';
import { paragraphs, type Screen, stepColour } from './layout.ts';
import { letterOf, picture } from './picture.ts';
import { explainFlags } from './plan-flags.ts';
import { describeAllocation, describeNeed, describePlacement, names } from './resources.ts';
import { describeShortage } from './shortage.ts';

export interface PlanView {
  plan: Plan;
  allocation: Allocation;
  launchOf: (planned: Planned) => Launch;
  /** Under `--resume`, why a step would run. */
  whyRuns?: (step: Step) => string | undefined;
}

const SHARED_BECAUSE: Record<SharedReason, string> = {
  mpirun: 'mpirun starts it',
  packed: 'it runs in a worker (--pack)',
  'shared-gpus': 'it shares GPUs',
  overcommit: 'it may share CPUs',
  inside: 'costep runs inside another step',
  visibility: "its ranks must see all the step's GPUs",
  sibling: 'another step of this run is shared',
};
const MOST_STEPS = 30;
const MOST_TURNS = 3;
/** A longer flag has its reason on the next line. */
const WIDEST_FLAG = 32;

export function planLines(view: PlanView, screen: Screen, showsAll?: boolean): string[] {
  const { plan, allocation } = view;
  const layout = { screen, showsAll, explained: new Set<string>() };
  const turns = [...groupBy(plan.steps, ({ turn }) => turn)].sort(([a], [b]) => a - b);
  const turnLines = ([turn, planned]: [number, Planned[]]) => {
    const steps = planned.map(({ step }) => step);
    const rows = picture(allocation.nodes, planned, screen).map((line) => `  ${line}`);
    return turns.length > 1 ? [`Turn ${turn + 1} starts ${names(steps, 8)}:`, ...rows] : rows;
  };
  const shown = showsAll ? plan.steps : plan.steps.slice(0, MOST_STEPS);
  const more = plan.steps.length - shown.length;
  const hint = screen.paint.dim("-v adds each step's whole command line, which can be pasted into the job.");
  return paragraphs([
    headLines(view, turns.length, screen),
    ...turns.slice(0, showsAll ? undefined : MOST_TURNS).map(turnLines),
    ...shown.map((planned) => stepLines(planned, view, layout)),
    more > 0 ? [`... and ${count(more, 'more step')}; --verbose and --json show them all`] : [],
    showsAll || shown.length === 0 ? [] : [hint],
  ]);
}

function headLines({ plan, allocation }: PlanView, turns: number, { paint }: Screen): string[] {
  const { steps, seconds, firstWait: wait } = plan;
  const inTurns = turns === 1 ? ', all at once' : `, in ${number(turns)} turns`;
  const how = `${steps.length < 2 ? '' : inTurns}${seconds ? `, for about ${duration(seconds)}` : ''}`;
  const headline = paint.bold(`${count(steps.length, 'step')} on ${describeAllocation(allocation)}${how}.`);
  if (!wait) return [headline];
  const why = describeShortage(wait.step, wait.shortage).replaceAll('\n', '\n  ');
  return [headline, paint.yellow(`${wait.step.name} cannot run beside ${names(wait.beside)}: ${why}`)];
}

/** What the run record keeps of a step's plan. */
export function plannedJson({ step, placement, turn, waitsFor }: Planned) {
  return {
    name: step.name,
    command: step.command,
    hosts: placement.hosts,
    hold: placement.hold,
    turn,
    waitsFor: waitsFor.map(({ name }) => name),
  };
}

/** The JSON in pieces, a step each, so that thousands need never be in memory together. */
export function* planJson({ plan, launchOf, whyRuns }: PlanView): Generator<string> {
  yield '{"version":1,"steps":[';
  for (const [index, planned] of plan.steps.entries()) {
    const launch = launchOf(planned);
    const env: Record<string, string | null> = Object.create(null);
    for (const name in launch.env) env[name] = launch.env[name] ?? null;
    const step = Object.assign(plannedJson(planned), {
      argv: launch.commands[0],
      env,
      hostfile: launch.files[0]?.path,
      shell: pasteable(planned, launch),
      why: whyRuns?.(planned.step),
    });
    yield `${index > 0 ? ',' : ''}${JSON.stringify(step)}`;
  }
  yield `]${plan.seconds === undefined ? '' : `,"seconds":${plan.seconds}`}}`;
}

interface StepLayout {
  screen: Screen;
  showsAll?: boolean;
  /** The reasons that an earlier step's flags were given. */
  explained: Set<string>;
}

function stepLines(planned: Planned, { launchOf, whyRuns }: PlanView, layout: StepLayout): string[] {
  const { screen, showsAll } = layout;
  const { step, placement, waitsFor } = planned;
  const launch = launchOf(planned);
  const why = whyRuns?.(step);
  const hosts = launch.files[0]?.lines ?? [];
  const hasHostfile = step.launcher !== 'local' && step.launcher !== MPIRUN_LINE;
  const sharedBecause = placement.hold === 'shared' && step.sharedBecause;
  return present([
    `${stepColour(screen, step.index).bold(`${letterOf(step.index)}  ${step.name}`)}: ${describeNeed(step.shape)}`,
    why && `   runs because ${why}`,
    waitsFor.length > 0 && `   waits for ${names(waitsFor)}`,
    placement.hold === 'none' && '   claims nothing (--overlap)',
    sharedBecause &&
      `   a shared step, because ${SHARED_BECAUSE[sharedBecause]}; costep picks its GPUs and cores`,
    hasHostfile && `   hostfile: ${hosts.length <= 64 ? hosts.join(' ') : describePlacement(placement)}`,
    ...flagLines(step, launch, layout),
    `   command: ${printable(commandLine(step.command))}`,
    showsAll && `   ${screen.paint.dim(pasteable(planned, launch))}`,
  ]);
}

/** A step whose flags have all been explained above gets the flags alone. */
function flagLines(step: Step, launch: Launch, { screen, explained }: StepLayout): string[] {
  if (step.launcher === MPIRUN_LINE)
    return ["   runs once, on its first node; the shim starts its mpirun's ranks in this place"];
  const flags = explainFlags(step, launch);
  if (flags.length === 0) return [];
  const program = basename(launch.commands[0]?.[0] ?? '');
  if (flags.every(({ why }) => explained.has(why)))
    return filled(['   flags:', ...flags.map(({ text }) => text)], screen.width);
  for (const { why } of flags) explained.add(why);
  const width = maxOf(flags, ({ text }) => (text.length <= WIDEST_FLAG ? text.length : 0));
  const unset = Object.keys(launch.env).filter(
    (name) => launch.env[name] === undefined && /^S(LURM|RUN)_/.test(name),
  );
  return present([
    `   flags for ${program}:`,
    ...flags.flatMap(({ text, why }) =>
      text.length <= WIDEST_FLAG
        ? [`     ${text.padEnd(width)}  ${screen.paint.dim(why)}`]
        : [`     ${text}`, `     ${' '.repeat(width)}  ${screen.paint.dim(why)}`],
    ),
    unset.length > 0 && `   unset: ${listed(unset, 4)}, or the job's header would count for this step`,
  ]);
}

/** Joins words into lines of at most `width`, where each fits. Further lines are indented to below the second word. */
function filled([label = '', ...words]: string[], width: number): string[] {
  const lines = [label];
  for (const word of words) {
    const last = lines.pop() ?? '';
    const isFull = last.length > label.length && last.length + 1 + word.length > width;
    lines.push(...(isFull ? [last, `${' '.repeat(label.length)} ${word}`] : [`${last} ${word}`]));
  }
  return lines;
}

/** One line of shell that writes the step's files and runs it, with no costep. */
function pasteable({ step }: Planned, { commands, env, cwd, files: all }: Launch): string {
  const files = step.launcher === 'local' ? [] : all;
  const names = Object.keys(env);
  const prefix = [
    'env',
    ...names.filter((name) => env[name] === undefined).map((name) => `-u ${quote(name)}`),
    ...names.filter((name) => env[name] !== undefined).map((name) => quote(`${name}=${env[name]}`)),
  ].join(' ');
  const lines = commands.map((command) => `${prefix} ${commandLine(command)}`);
  const run = lines.length === 1 ? lines.join() : `(${lines.join(' & ')} & wait)`;
  const parts =
    files.length > 0 ? [`mkdir -p ${commandLine(unique(files.map(({ path }) => dirname(path))))}`] : [];
  for (const { path, lines, executable } of files) {
    parts.push(`printf '%s\\n' ${commandLine(lines)} > ${quote(path)}`);
    if (executable) parts.push(`chmod +x ${quote(path)}`);
  }
  parts.push(cwd ? `(cd ${quote(cwd)} && ${run})` : run);
  return parts.join(' && ');
}
