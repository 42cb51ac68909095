// Executes a prepared run as a part of its campaign: with its files, its record and the other runs.

import { join } from 'node:path';
import { digest } from '../base/digest.ts';
import { EXIT, isSystemError, Refusal, reasonOf } from '../base/errors.ts';
import { maxOf, present, rangesOf } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import { isSupport } from '../base/support.ts';
import { now } from '../base/timers.ts';
import { sayIfSlow } from '../base/voice.ts';
import { type Action, type Decision, isOutdated, recordedStepOf } from '../campaign/decide.ts';
import { Progress } from '../campaign/progress.ts';
import type { Emit } from '../engine/events.ts';
import { renameAll, renameOnce } from '../files/renames.ts';
import { RunFiles } from '../files/run-files.ts';
import { lineOf } from '../launchers/shell-line.ts';
import { UnmatchedPatterns } from '../report/results/patterns.ts';
import { cleanStartNote } from '../report/resuming.ts';
import { type Executed, execute, type Reporter } from './execute.ts';
import type { Attachment, LiveRun } from './live-run.ts';
import type { PreparedRun } from './prepare-run.ts';
import type { RecordedSteps } from './recorder.ts';
import type { Sharing } from './sharing.ts';
import { feedStream } from './stream.ts';

/** A shorter list is written out in every run. */
const LEAST_REFERRED_STEPS = 1000;

export async function runSteps(
  run: PreparedRun,
  sharing: Sharing | undefined,
  reporter: Required<Reporter>,
  first: Attachment[],
): Promise<Executed> {
  const { prepared, decisions, earlier } = run;
  const { options, stream } = prepared.request;
  const [progress, unmatched] = [new Progress(decisions), new UnmatchedPatterns()];
  const files = new RunFiles({
    ...decisions.grounds,
    history: progress,
    sources: [...decisions.sources.keys()],
    stopOn: options['stop-on'],
    resumes: decisions.skipsDone,
    onCleaned: (step) => options.quiet || reporter.say(cleanStartNote(step.name)),
  });
  const steps = recordedStepsOf(run, progress, files, sharing);
  const open: Attachment = async (live) => {
    for (const listener of [progress.hear, fileListener(files), unmatched.hear.bind(unmatched)])
      live.subscribe(listener);
    files.record = (entry) => live.journal.add(entry);
    earlier.home.save();
    await settleFiles(run, files, live, sharing).catch(refuseFileFault);
    return () => {
      files.record = undefined;
      earlier.home.save();
    };
  };
  const attachments = [...first, open];
  if (sharing) attachments.unshift(sharing.join(progress, files, steps.header?.source ?? decisions.list));
  if (stream) attachments.push(feedStream(stream, run, files));
  const executed = await execute(prepared, steps, reporter, {
    ...{ attachments, files, statesBefore: progress.statesBefore },
    finishing: () => sayIfSlow('reading the last inputs, to know them again', files.finishHashing()),
  });
  for (const line of unmatched.lines()) reporter.say(line);
  if (executed.leftIdle) executed.code = EXIT.leftToOthers;
  else if (executed.code === 0 && isSpoiltByCancel(decisions.all)) executed.code = signalCode('SIGTERM');
  return executed;
}

/** A step cannot run because one before it was cancelled for good, or nothing else is left of the run. */
function isSpoiltByCancel(decisions: readonly Decision[]): boolean {
  const has = (wanted: Action) => decisions.some(({ action, step }) => action === wanted && !isSupport(step));
  return has('after-cancelled') || (has('cancelled') && !has('done') && !has('run'));
}

/** Where other runs are at work, they will take many of the steps, and the journal gets each only as it starts. */
function recordedStepsOf(
  { prepared, decisions, earlier }: PreparedRun,
  progress: Progress,
  files: RunFiles,
  sharing?: Sharing,
): RecordedSteps {
  const { source, stream } = prepared.request;
  const { all, done, list, grounds } = decisions;
  const toRun = all.filter(({ action }) => action === 'run');
  const isListed = all.length >= LEAST_REFERRED_STEPS && earlier.records?.runWithList(list);
  const listed = sharing?.hasCompany
    ? toRun.filter(({ isRerun, state }) => isRerun || isOutdated(state))
    : toRun;
  const origin = source ?? all[0]?.step.options.table;
  const decisionAt = (index: number) => all[index] as Decision;
  return {
    done,
    recorded: all.map(({ identity }) => identity),
    rowAt: (index) => recordedStepOf(decisionAt(index)),
    header: {
      ...{ cwd: grounds.cwd, firstCwd: grounds.firstCwd, variant: grounds.variant, list },
      lag: earlier.home.lag || undefined,
      modules: prepared.env.LOADEDMODULES?.split(':').filter(Boolean),
      source: origin && grounds.firstName(origin),
      toRun: stream ? undefined : (rangesOf(toRun.map(({ step }) => step.index)) ?? ''),
      resumes: decisions.skipsDone || undefined,
      shares: sharing && true,
    },
    partial: isListed ? listed.map(({ step }) => step.index) : undefined,
    describe(index) {
      const { step } = decisionAt(index);
      const [word = ''] = lineOf(step)?.match(/^[\w./+-]+(?=\s|$)/) ?? step.command;
      const isWhole = word === step.command[0] && word.startsWith('/');
      const program = isWhole ? undefined : grounds.inputs.programOf(step, word);
      const { command, options } = step;
      return program || options.chdir ? [command, options.chdir ?? null, program] : [command];
    },
    atLaunch: (step) => ({
      ...files.startOf(step),
      follows: progress.followsOf(step) || undefined,
      lag: earlier.home.lag || undefined,
    }),
    atEnd: (step) => files.finishOf(step),
  };
}

function fileListener(files: RunFiles): Emit {
  return (event) => {
    if (event.type === 'requeued')
      files.carryOver(event.assignment.step, { start: event.hadBegun ? now() : undefined });
    if (event.type !== 'ended') return;
    const { step, outcome, at, seconds } = event;
    if (!event.retry) files.forget(event);
    else files.carryOver(step, { outcome, start: seconds === undefined ? undefined : at - seconds, end: at });
  };
}

/** Before any step starts: moves the files of steps that stand under new names, and begins logs anew. */
async function settleFiles(
  { prepared, decisions, logsToEmpty }: PreparedRun,
  files: RunFiles,
  { journal, member }: LiveRun,
  sharing?: Sharing,
): Promise<void> {
  const { amendments, renames } = decisions.amender.take();
  if (renames.length > 0 && sharing) {
    const turn = digest([renames, present(amendments.map(({ claim, moves }) => moves && [claim, moves]))]);
    if (!(await renameOnce(renames, join(sharing.log.folder, 'renames', turn)))) {
      journal.add({ type: 'emptied', logs: renames.flat() });
      throw new Refusal('another job died as it renamed output files. Resume, and their steps run again.');
    }
  } else renameAll(renames);
  if (amendments.length > 0) journal.add({ type: 'amended', steps: amendments });
  const { samples = [], steps, allocation } = prepared;
  const streamed = decisions.skipsDone
    ? []
    : samples.filter(({ options }) => options['open-mode'] !== 'append');
  const logs = [
    ...(member?.hasForerunner ? [] : logsToEmpty),
    ...streamed.flatMap((one) => decisions.grounds.outputs.of(one).logs ?? []),
  ];
  if (logs.length === 0) return;
  const ranks = maxOf([...samples, ...steps], ({ shape }) => shape.ranks);
  const hosts = allocation.nodes.map(({ name }) => name);
  journal.add({ type: 'emptied', logs });
  for (const log of logs) files.emptyLog(log, ranks, hosts);
}

function refuseFileFault(error: unknown): never {
  if (!isSystemError(error)) throw error;
  throw new Refusal(`cannot move or empty ${error.path}: ${reasonOf(error)}.`, EXIT.cannotWrite);
}
