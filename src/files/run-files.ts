import { statSync, truncateSync } from 'node:fs';
import { existsNow } from '../base/fresh-files.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import type { Ended } from '../engine/events.ts';
import type { Assignment } from '../engine/ports.ts';
import type { Entry, Finish, Inputs, Outputs, Start } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { type FileContext, FilesOfAttempt, type Past } from './attempt.ts';
import type { EarlierAttempt } from './cleaning.ts';
import { stampsIn } from './inputs.ts';
import { type Rename, renameAll } from './renames.ts';
import { replacedPath, setAside } from './replaced.ts';

interface RunFilesParts extends Omit<FileContext, 'written'> {
  /** What the records and the other runs know. */
  history: {
    pastOf(step: StepRequest, outputs: Outputs): Past;
    outdatedBefore(step: StepRequest): StepRequest[];
  };
  /** Is told of the first step whose earlier outputs are moved because it has changed. */
  onCleaned(step: StepRequest): void;
}

const LOOK_SECONDS = { first: 0.25, most: 60 };

/** The inputs and outputs of a run's attempts. */
export class RunFiles {
  /** Writes a line of the journal, while that is open. */
  record?: (entry: Entry) => void;
  /** By index. One stays after its end for as long as its step may start again in this run. */
  private readonly attempts = new Map<
    number,
    { files: FilesOfAttempt; next?: Past; stopLooking?: () => void }
  >();
  private readonly context: FileContext;
  /** The claims of the attempts whose outputs have been moved. */
  private readonly cleaned = new Set<string>();
  /** The files that had to make room, of which a line that has yet to arrive may be the owner. */
  private readonly displaced = new Set<string>();
  private hasCleaned = false;

  constructor(private readonly parts: RunFilesParts) {
    this.context = { ...parts, written: new Set() };
  }

  /** Makes room for an attempt that is being launched. */
  open(assignment: Assignment): FilesOfAttempt {
    const { step } = assignment;
    const { history, outputs } = this.parts;
    const own = outputs.of(step);
    const past = this.attempts.get(step.index)?.next ?? this.once(history.pastOf(step, own));
    const leftovers = history.outdatedBefore(step).flatMap((other) => {
      const { replaced } = this.once(history.pastOf(other, outputs.of(other)));
      return replaced.map((attempt) => ({ step: other, attempt }));
    });
    const files = new FilesOfAttempt(assignment, own, { ...past, leftovers }, this.context);
    for (const path of files.displaced) this.displaced.add(path);
    if (files.moved.length > files.displaced.length && !this.hasCleaned) {
      this.hasCleaned = true;
      this.parts.onCleaned(step);
    }
    const { inputs } = files.start;
    this.attempts.set(step.index, {
      files,
      stopLooking: inputs?.files && this.lookNowAndThen(files, assignment.claim),
    });
    if (inputs) this.hashLater(step, inputs);
    return files;
  }

  startOf({ index }: StepRequest): Start | undefined {
    return this.attempts.get(index)?.files.start;
  }

  /** The step's inputs, but for the files that steps of this run have written. */
  inputsOf({ index }: StepRequest): Inputs | undefined {
    const { start, finish } = this.attempts.get(index)?.files ?? {};
    const inputs = finish?.inputs ?? start?.inputs;
    if (!inputs?.files || this.context.written.size === 0) return inputs;
    const files = Object.entries(inputs.files).filter(([path]) => !this.context.written.has(path));
    return { ...inputs, files: Object.fromEntries(files) };
  }

  finishOf({ index }: StepRequest): Finish | undefined {
    return this.attempts.get(index)?.files.finish;
  }

  /** The attempt has ended, or was turned away, and its step will start again. */
  carryOver(step: StepRequest, ended: Pick<EarlierAttempt, 'outcome' | 'start' | 'end'>): void {
    const current = this.attempts.get(step.index);
    if (!current) return;
    const { files } = current;
    current.stopLooking?.();
    const same = ended.start === undefined && files.past.same ? files.past.same : files.asEarlier(ended);
    const isWritten = (path: string) => this.context.written.has(path);
    const hasChanged = this.parts.inputs.changed(step, same.inputs, isWritten).length > 0;
    current.next = hasChanged ? { replaced: [same], taken: {} } : { same, replaced: [], taken: {} };
  }

  forget({ step }: Pick<Ended, 'step'>): void {
    this.attempts.get(step.index)?.stopLooking?.();
    this.attempts.delete(step.index);
  }

  /** For a line that arrives under another name. Its file may have had to make room for an earlier line's. */
  rename(renames: readonly Rename[]): void {
    const fromWhereItIs = renames.map(
      ([from, to]): Rename => [this.displaced.delete(from) ? replacedPath(from) : from, to],
    );
    for (const path of renameAll(fromWhereItIs)) this.displaced.add(path);
  }

  /** Begins a log anew, which so many ranks on these hosts will write. */
  emptyLog(pattern: string, ranks: number, hosts: readonly string[]): void {
    for (const path of new OutputPattern(pattern).paths(ranks, hosts))
      if (existsNow(path) && !(this.parts.resumes && setAside(path, true)) && statSync(path).isFile())
        truncateSync(path);
  }

  finishHashing(): Promise<void> {
    return this.parts.inputs.stamps.finishHashing();
  }

  /** Two steps may have one former version, and the second must not take the first's new files for that one's. */
  private once(past: Past): Past {
    if (past.replaced.length === 0) return past;
    const replaced = past.replaced.map((one) =>
      this.cleaned.has(one.claim) ? { ...one, outputs: undefined } : one,
    );
    for (const { claim } of replaced) this.cleaned.add(claim);
    return { ...past, replaced };
  }

  /** An attempt that is killed cannot say at its end what it has written, and would then seem to have changed inputs. */
  private lookNowAndThen(files: FilesOfAttempt, claim: string): () => void {
    const look = (seconds: number) =>
      setTimeout(() => {
        if (files.noteWritten())
          this.record?.({ type: 'written', claim, written: files.finish.written ?? [] });
        timer = look(Math.min(2 * seconds, LOOK_SECONDS.most));
      }, seconds * 1000).unref();
    let timer = look(LOOK_SECONDS.first);
    return () => clearTimeout(timer);
  }

  private hashLater({ options }: StepRequest, inputs: Inputs): void {
    const { stamps } = this.parts.inputs;
    for (const { kind, name, path, stamp } of stampsIn(inputs, options.chdir))
      if (stamp)
        stamps.hashLater(path, stamp, kind !== 'reads', () =>
          this.record?.({ type: 'hashed', path: name, stamp }),
        );
  }
}
