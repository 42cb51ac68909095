import { relative } from 'node:path';
import { groupBy, present } from '../base/lists.ts';
import type { Step } from '../placement/step.ts';
import type { JobVerdict } from '../verify/verdict.ts';
import type { Screen } from './layout.ts';
import { names } from './resources.ts';
import { describeCounts, STATE_WORDS, stateWordOf } from './step-facts.ts';
import type { StepShortfall, Tally } from './tally.ts';
import { describeFinding, describePlanHeld, verdictLines } from './verdict.ts';

interface Closing {
  tally: Tally;
  /** The steps that an earlier run had finished. */
  kept: number;
  /** The steps that are cancelled, or that `--only` does not name. */
  leftOut: number;
  resumeCommand: string;
  leftIdle?: boolean;
}

/** How a run is to be summed up. */
interface Summing {
  /** Absent under `--verify off`. */
  job?: JobVerdict;
  isUnconfirmed: boolean;
  /** Say only what went wrong. */
  isBrief: boolean;
  isVerbose?: boolean;
  lone: boolean;
  folder: string;
}

const MOST_QUOTED = 10;
const MOST_ROWS = 12;
/** More steps than this get a timeline only when something is amiss. */
const FEW_STEPS = 6;

/** What a run says last. */
export function closingLines(closing: Closing, summing: Summing, screen: Screen): string[] {
  const { job, lone, folder } = summing;
  const unconfirmed =
    summing.isUnconfirmed && `--verify=strict could not confirm the plan${whyUnconfirmed(job)}.`;
  const failures = lone ? [] : failureLines(closing, screen);
  if (summing.isBrief)
    return present([
      failures.length > 0 && tallyLine(closing),
      ...failures,
      job?.planHeld === false && describePlanHeld(job),
      ...(job?.findings.map(describeFinding) ?? []),
      unconfirmed,
    ]);
  const isAmiss = failures.length > 0 || job?.planHeld === false || Boolean(job?.findings.length);
  const rows = isAmiss || summing.isVerbose || (job?.steps.length ?? 0) <= FEW_STEPS ? MOST_ROWS : 0;
  const near = relative('.', folder);
  return present([
    screen.paint.bold(tallyLine(closing)),
    ...(job?.steps.length ? verdictLines(job, { ...screen, width: screen.width - 2 }, rows) : []),
    ...failures,
    unconfirmed,
    screen.paint.dim(`Record: ${near.startsWith('..') ? folder : near || '.'}`),
  ]);
}

function whyUnconfirmed(job?: JobVerdict): string {
  if (job?.planDoubt === 'too-short') return ': the steps were too short to tell';
  return job?.planHeld === null && job.note ? `: ${job.note}` : '';
}

/** "24 steps: 22 succeeded, 1 failed and 1 skipped." */
function tallyLine({ tally, kept, leftOut, leftIdle }: Closing): string {
  const { submitted, succeeded, elsewhere, shortfalls } = tally;
  const notStarted = submitted - succeeded - elsewhere - shortfalls.size;
  const counts = new Map(Object.values(STATE_WORDS).map((words) => [words, 0]));
  counts.set(STATE_WORDS.succeeded, succeeded);
  counts.set(leftIdle ? 'left to other jobs' : STATE_WORDS['not-started'], notStarted);
  for (const { outcome } of shortfalls.values()) {
    const words = stateWordOf({ state: outcome.state, outcome });
    counts.set(words, (counts.get(words) ?? 0) + 1);
  }
  return describeCounts(submitted + kept + leftOut, [
    ['done earlier', kept],
    ['done by other jobs', elsewhere],
    ...counts,
    ['left out', leftOut],
  ]);
}

/** What went wrong, with the last lines of each failure. Steps that failed alike are told once. */
function failureLines({ tally, kept, resumeCommand, leftIdle }: Closing, { paint }: Screen): string[] {
  const failed = [...tally.shortfalls].filter(([, { outcome }]) => outcome.state !== 'stopped');
  const alike = groupBy(failed, ([, { outcome, detail, lastLines, where }]) =>
    JSON.stringify([outcome.state, detail, lastLines, where]),
  );
  const groups = [...alike.values()];
  const rest = groups.splice(MOST_QUOTED).flat();
  const namesOf = (some: [Step, StepShortfall][]) => names(some.map(([step]) => step));
  const quoted = groups.flatMap((group) => {
    const [, { outcome, detail, lastLines, where }] = group[0] as [Step, StepShortfall];
    const ending = `${STATE_WORDS[outcome.state]}${where ? ` in ${where}` : ''}`;
    const quotes = lastLines.slice(groups.length > 3 ? -2 : 0).map((line) => `  > ${line}`);
    return [paint.red(`${namesOf(group)} ${ending}: ${detail?.split('\n')[0]}`), ...quotes];
  });
  return present([
    ...quoted,
    rest.length > 0 && paint.red(`${namesOf(rest)} did not succeed either; the run record has each one.`),
    !leftIdle && isWorthResuming(tally, kept) && `To run only what is unfinished: ${resumeCommand}`,
  ]);
}

/** Something is left that `--resume` would run, and something that it would skip or go on from. */
function isWorthResuming(tally: Tally, kept: number): boolean {
  const causes = [...tally.unfinished].map((step) => tally.shortfalls.get(step)?.outcome.cause.kind);
  const isLeft = causes.some((kind) => kind !== 'cancelled' && kind !== 'dependency');
  return isLeft && (kept + tally.succeeded + tally.elsewhere > 0 || causes.includes('saved-work'));
}
