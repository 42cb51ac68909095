import type { Engine } from '../engine/engine.ts';
import type { Emit } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import type { Journal } from '../record/journal.ts';
import type { Tally } from '../report/tally.ts';
import type { ShareMember } from '../sharing/member.ts';
import type { Runnable } from './prepare.ts';
import type { Recorder } from './recorder.ts';

/** Joins a run just before its steps are submitted. It may return the function that detaches it. */
export type Attachment = (run: LiveRun) => Detach | Promise<Detach>;
export type Detach = (() => void) | undefined;

export interface LiveRun extends Runnable {
  engine: Engine;
  journal: Journal;
  recorder: Recorder;
  tally: Tally;
  /** The first steps, the most urgent first. */
  queue: readonly Step[];
  say: (text: string) => void;
  subscribe: (listener: Emit) => void;
  /** Submits further steps, which the journal must have been told of. */
  submit: (steps: Step[]) => Promise<void>;
  /** Of a run that shares its steps: the engine starts only those that its member has taken. */
  member?: ShareMember;
  /** Keeps the run from ending with its last step, until the function that it returns is called. */
  keepOpen: () => () => void;
}
