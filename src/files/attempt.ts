// One attempt's files, from its launch to its end. All decisions to empty, append to or keep a file are made here.

import { setTimeout as sleep } from 'node:timers/promises';
import { isSystemError, reasonOf } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { foldHosts } from '../base/hostlist.ts';
import { isSupport } from '../base/support.ts';
import { toThousandths } from '../base/units.ts';
import type { Assignment, Ending } from '../engine/ports.ts';
import type { AttemptFiles, FileFault } from '../launchers/launcher.ts';
import type { Finish, Outputs, Start } from '../record/entries.ts';
import { hasExitedOnSignal, hasSavedWork, isSuccess } from '../record/outcomes.ts';
import { withFound } from '../record/read.ts';
import type { StepRequest } from '../request/step-request.ts';
import { clean, type EarlierAttempt, foundBy, streamFilesOf, type Written } from './cleaning.ts';
import type { Noted, StepInputs } from './inputs.ts';
import { isIgnored } from './mentions.ts';
import { checkpointsOf, type RunOutputs } from './outputs.ts';
import { pathIn } from './paths.ts';
import { setAside } from './replaced.ts';
import { dropRepeatedStarts, lengthsOf } from './restarts.ts';
import { type Look, lookAt, matchesOf, stateOfFile, usersNamesIn } from './trees.ts';

/** What earlier attempts have left in a step's way. */
export interface Past {
  /** Its newest attempt, if nothing has changed since. */
  same?: EarlierAttempt;
  /** The attempts of its other versions, with the outputs that are still theirs. It starts without those. */
  replaced: EarlierAttempt[];
  /** Its own outputs that hold another step's result. */
  taken: Outputs;
  /** Outdated results of steps before it that could not run again, which it must not read. */
  leftovers?: { step: StepRequest; attempt: EarlierAttempt }[];
}

/** What the attempts of a run share. */
export interface FileContext {
  inputs: StepInputs;
  outputs: RunOutputs;
  /** The files that the run is made from. */
  sources: readonly string[];
  /** The files that steps have written while they named them. */
  written: Set<string>;
  stopOn?: string;
  resumes: boolean;
}

export class FilesOfAttempt implements AttemptFiles {
  append = false;
  keepsCopies = false;
  fault?: FileFault;
  moved: string[] = [];
  /** Those of `moved` that held another step's result. */
  displaced: string[] = [];
  /** For the journal. */
  readonly start: Start = {};
  readonly finish: Finish = {};
  private readonly step: StepRequest;
  private readonly own: Written & { outputs: Outputs };
  private noted?: Noted;
  private checkpoint?: Look;
  /** The paths of `--writes` that it must write anew, as they were. */
  private readonly staleWrites = new Map<string, Look>();
  private lengths?: Map<string, number>;

  /** It moves files at once, so that the journal never has an attempt whose step has yet to be cleaned. */
  constructor(
    private readonly assignment: Assignment,
    outputs: Outputs,
    readonly past: Past,
    private readonly context: FileContext,
  ) {
    const { step, placement } = assignment;
    this.step = step;
    const nodes = outputs.streams ? foldHosts(placement.shares.map(({ host }) => host)) : '';
    this.own = { outputs, ranks: placement.hosts.length, nodes };
    try {
      this.makeRoom();
      this.chooseMode();
      this.lookAtOutputs();
      this.lookAtInputs();
    } catch (error) {
      if (!isSystemError(error)) throw error;
      this.fault = { path: error.path ?? step.name, reason: reasonOf(error) };
    }
  }

  /** Settles once a write would show in the times of the files that are there. */
  settled(): Promise<void> | undefined {
    const looks = [...this.staleWrites.values(), ...(this.checkpoint ? [this.checkpoint] : [])];
    const ms = Math.max(0, ...looks.map(({ settlesInMs }) => settlesInMs));
    return ms > 0 ? sleep(ms) : undefined;
  }

  end(ending: Ending, isStopped: boolean): Ending {
    try {
      return this.judge(ending, isStopped);
    } catch (error) {
      if (!isSystemError(error)) throw error;
      const [path, reason] = [error.path ?? this.step.name, reasonOf(error)];
      return { ...ending, cause: { kind: 'output-lost', path, reason } };
    }
  }

  /** This attempt, as the next in the run will see it. */
  asEarlier(ended: Pick<EarlierAttempt, 'outcome' | 'start' | 'end'>): EarlierAttempt {
    const { start, finish, own } = this;
    return {
      ...own,
      ...ended,
      claim: this.assignment.claim,
      inputs: finish.inputs ?? start.inputs,
      outputs: withFound(own.outputs, finish.found),
      earlierSeconds: finish.startedOver ? undefined : start.earlierSeconds,
    };
  }

  private makeRoom(): void {
    const { own, context } = this;
    const { replaced, taken, leftovers = [] } = this.past;
    for (const other of leftovers) clean(other.step, other.attempt, context);
    // An earlier version may have had the same outputs, and not have said so.
    const unsaid = { ...own, outputs: { ...own.outputs, copies: undefined, folder: undefined } };
    for (const attempt of replaced.length > 0 ? [...replaced, unsaid] : []) this.moveAside(attempt);
    if (Object.keys(taken).length > 0) this.displaced = this.moveAside({ ...own, outputs: taken });
    if (own.outputs.copies) this.start.hasPrepared = true;
  }

  private moveAside(attempt: Written): string[] {
    const paths = clean(this.step, attempt, this.context);
    if (paths.length > 0) this.start.hasPrepared = true;
    this.moved = this.moved.concat(paths);
    return paths;
  }

  /** Its own `-o` file holds one attempt, or those that went on from saved work. */
  private chooseMode(): void {
    const { step, own, context } = this;
    const { same } = this.past;
    const continues = same !== undefined && this.continuesWork(same);
    if (same && continues) this.continueFrom(same);
    else if (same?.start !== undefined && !isSuccess(same.outcome) && own.outputs.streams)
      clean(step, { ...same, outputs: { streams: own.outputs.streams } }, context);
    const appends =
      own.outputs.logs || step.options['open-mode'] === 'append' || (isSupport(step) && context.resumes);
    if (continues || !appends) return;
    // The launchers open both files in one mode.
    this.append = true;
    for (const path of streamFilesOf(own)) if (existsNow(path)) setAside(path, true);
  }

  private continuesWork({ outcome, earlierSeconds }: EarlierAttempt): boolean {
    if (isSuccess(outcome)) return false;
    if (earlierSeconds !== undefined) return true;
    return outcome ? hasSavedWork(outcome) : matchesOf(checkpointsOf(this.step)).length > 0;
  }

  private continueFrom({ outcome, earlierSeconds, start, end = start }: EarlierAttempt): void {
    this.append = true;
    // A copy may have a service's address in it.
    this.keepsCopies = !this.step.uses;
    this.start.earlierSeconds = toThousandths((earlierSeconds ?? 0) + (start && end ? end - start : 0));
    // With --stop-on the user has said that the steps answer that signal.
    const isDeclared = this.context.stopOn !== undefined && outcome?.cause?.signal === this.context.stopOn;
    const isInDoubt = outcome && hasExitedOnSignal(outcome) && !outcome.hasCheckpointed && !isDeclared;
    if (isInDoubt && earlierSeconds === undefined) this.lengths = lengthsOf(streamFilesOf(this.own));
  }

  private lookAtOutputs(): void {
    const { step, start } = this;
    const { inputs } = this.context;
    const [{ same }, own] = [this.past, this.own.outputs];
    if (step.after.length > 0 || same) inputs.stamps.lookAgain();
    if (own.folder) {
      const found = new Set(same?.outputs?.folder === own.folder ? foundBy(same.outputs) : []);
      own.before = usersNamesIn(own.folder).filter((name) => !found.has(name));
    }
    if (step.options.checkpoint) this.checkpoint = this.lookAtCheckpoint();
    if (Object.keys(own).length > 0) start.outputs = own;
    if (!step.options.writes || isSupport(step) || this.mayKeepWrites(same)) return;
    for (const path of this.writtenPaths.filter((one) => !isIgnored(step, one))) {
      const look = lookAt([path], inputs.stamps);
      if (look.state) this.staleWrites.set(path, look);
    }
  }

  private lookAtInputs(): void {
    const { step, start } = this;
    const { inputs, outputs } = this.context;
    const { same } = this.past;
    // A file that a stopped attempt has made is no input of the next. After a failure, the user may have supplied it.
    const earlier =
      same && wasStopped(same) && !same.inputs?.isPartial ? (same.inputs?.files ?? {}) : undefined;
    const checkpoints = new Set(step.options.checkpoint && matchesOf(checkpointsOf(step)));
    this.noted = inputs.note(step, (path, isProgram) => {
      if (!isProgram && (this.context.written.has(path) || (earlier && !earlier[path]))) return false;
      const writers = outputs.writers.get(path) ?? [];
      return (
        !checkpoints.has(path) && writers.every(({ index }) => outputs.order.inTurn && index < step.index)
      );
    });
    if (Object.values(this.noted.inputs).some(Boolean)) start.inputs = this.noted.inputs;
  }

  /** An attempt that was stopped may have written them. One that succeeded has, and some other path is gone. */
  private mayKeepWrites(same?: EarlierAttempt): boolean {
    if (!same) return false;
    return isSuccess(same.outcome) ? this.writtenPaths.some((path) => !existsNow(path)) : wasStopped(same);
  }

  private judge(ending: Ending, isStopped: boolean): Ending {
    const { step, finish, checkpoint } = this;
    const { stamps } = this.context.inputs;
    if (checkpoint || this.staleWrites.size > 0) stamps.lookAgain();
    this.noteWritten();
    this.restampEdited();
    if (this.own.outputs.folder) finish.found = foundBy(this.own.outputs);
    if (this.lengths && dropRepeatedStarts(this.lengths)) finish.startedOver = true;
    const untouched = [...this.staleWrites].flatMap(([path, { state }]) =>
      lookAt([path], stamps).state === state ? [path] : [],
    );
    const isMissing = (path: string) => untouched.includes(path) || !existsNow(path);
    const missing =
      ending.cause.kind === 'completed' && !isStopped ? this.writtenPaths.findIndex(isMissing) : -1;
    // A gather that comes after it whatever its end would take an earlier success for this attempt's result.
    if (!isStopped && (missing >= 0 || ending.cause.kind === 'exited') && isSuccess(this.past.same?.outcome))
      clean(step, { ...this.own, outputs: { writes: untouched } }, this.context);
    const path = step.options.writes?.[missing];
    if (path !== undefined) return { ...ending, code: 1, cause: { kind: 'missing-output', path } };
    const hasCheckpointed = checkpoint && ![checkpoint.state, ''].includes(this.lookAtCheckpoint().state);
    return hasCheckpointed ? { ...ending, hasCheckpointed } : ending;
  }

  /** Returns whether more of the files that it names have changed since it started. */
  noteWritten(): boolean {
    const { finish, noted } = this;
    const { inputs, written } = this.context;
    const known = finish.written;
    for (const [path, state] of noted?.named ?? []) {
      if (
        !inputs.stamps.has(path) ||
        known?.includes(path) ||
        stateOfFile(inputs.stamps.stat(path)) === state
      )
        continue;
      // To touch a file, as against a purge, is not to write it.
      const stamp = noted?.inputs.files?.[path];
      if (stamp && !written.has(path) && !inputs.hasChanged(path, stamp)) continue;
      finish.written = [...(finish.written ?? []), path];
      written.add(path);
    }
    return finish.written !== known;
  }

  private restampEdited(): void {
    const { step, finish, noted } = this;
    const { inputs, outputs } = this.context;
    // A file that it changes in place is read as it has left it.
    const isOwnOutput = (given: string) =>
      outputs.writers.get(pathIn(step.options.chdir, given))?.some(({ index }) => index === step.index);
    const edited = step.options.reads?.filter(isOwnOutput) ?? [];
    if (edited.length === 0) return;
    const reads = inputs.stampsOfReads(edited, step.options.chdir);
    finish.inputs = { ...noted?.inputs, reads: { ...noted?.inputs.reads, ...reads } };
  }

  private lookAtCheckpoint(): Look {
    return lookAt(matchesOf(checkpointsOf(this.step)), this.context.inputs.stamps);
  }

  private get writtenPaths(): string[] {
    const { writes = [], chdir } = this.step.options;
    return writes.map((path) => pathIn(chdir, path));
  }
}

/** It has begun, or goes on from one that has, and has neither failed nor succeeded for certain. */
function wasStopped({ outcome, start, earlierSeconds }: EarlierAttempt): boolean {
  const hasBegun = start !== undefined || earlierSeconds !== undefined;
  return hasBegun && (!outcome || outcome.state === 'stopped' || outcome.doubtful === true);
}
