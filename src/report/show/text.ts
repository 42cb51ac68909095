import { present } from '../../base/lists.ts';
import { commandLine } from '../../base/shell.ts';
import { number, printable } from '../../base/words.ts';
import type { StepDetail } from '../../control/step-detail.ts';
import { isPending } from '../../control/steps.ts';
import { lineOf } from '../../launchers/shell-line.ts';
import { paragraphs, pathFrom } from '../layout.ts';
import { stackLines } from '../processes.ts';
import { whyItRuns } from '../resuming.ts';
import { waitLine } from '../status/job.ts';
import { stateWordOf, whyNotDone } from '../step-facts.ts';
import { attemptLines } from './attempts.ts';
import { rankLines } from './ranks.ts';

const MOST_LINES_OF_A_FIELD = 12;

export function detailLines(detail: StepDetail): string[] {
  const { live } = detail;
  return paragraphs([
    present([...headline(detail).split('\n'), describeStanding(detail)]).map(printable),
    fieldLines(detail),
    attemptLines(detail),
    live ? rankLines(live) : [],
    stackLines(live?.processes ?? []),
  ]);
}

function headline({ step, waiting, at }: StepDetail): string {
  if (waiting) return waitLine(waiting, at);
  const why = step.standing.kind === 'cancelled' ? undefined : whyNotDone(step);
  return `${step.name}: ${stateWordOf(step)}${why ? ` (${why})` : ''}.`;
}

/** Whether `--resume` would run the step again. Nothing is said while a run has it. */
export function describeStanding({ step, state, isLine }: StepDetail): string | undefined {
  if (isPending(step) || isLine) return undefined;
  if (step.isSupport) return 'Each job that needs it runs it anew.';
  if (state.kind === 'done')
    return `Its result stands by its own files${step.last?.follows ? ', unless a step before it has to run again' : ''}.`;
  if (state.kind === 'cancelled') return 'It stays cancelled until --rerun names it.';
  if (state.kind === 'unfinished' || state.kind === 'new') return '--resume would run it.';
  return `--resume would run it again, because ${whyItRuns(state, step.name)}.`;
}

function fieldLines(detail: StepDetail): string[] {
  const { step, command, folder, program, modules, inputs, outputs, goneOutputs } = detail;
  const pairs = (values = {}) =>
    Object.entries(values)
      .map(([name, value]) => `${name}=${value}`)
      .join(' ');
  const short = (path: string) => (folder ? pathFrom(folder, path) : path);
  const gone = new Set(goneOutputs);
  // What has changed comes first, so that a long list cannot hide it.
  const isOdd = ({ now = 'same' }) => now !== 'same';
  const fields = {
    Command: command && (lineOf({ command }) ?? commandLine(command)).split('\n'),
    Values: [pairs(step.values)],
    Folder: [folder],
    Program: [program],
    Modules: [modules?.join(' ')],
    Inputs: [
      ...inputs.filter(isOdd).map(({ name, now }) => `${short(name)} (${now})`),
      ...inputs.filter((one) => !isOdd(one)).map(({ name }) => short(name)),
    ],
    Outputs: [
      ...goneOutputs.map((path) => `${short(path)} (${isPending(step) ? 'not there yet' : 'missing'})`),
      ...outputs.filter((path) => !gone.has(path)).map(short),
    ],
    Results: [pairs(step.last?.results)],
  };
  return Object.entries(fields).flatMap(([title, all = []]) => {
    const lines = present(all);
    const rest = title === 'Command' ? [] : lines.splice(MOST_LINES_OF_A_FIELD);
    if (rest.length > 0) lines.push(`... and ${number(rest.length)} more; --json lists them`);
    return lines.map((line, index) => `${(index === 0 ? title : '').padEnd(9)}${printable(line)}`);
  });
}
