import { mkdir } from 'node:fs/promises';
import { EXIT, isSystemError, reasonOf } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { now } from '../base/timers.ts';
import type { AttemptEvent, AttemptHandle, Inspection, Signal } from '../engine/ports.ts';
import { copyTemplates } from '../request/templates/copy.ts';
import { removeAfterFile, writeAfterFile } from './after-file.ts';
import type { ExitReason } from './blame.ts';
import type { FileFault, RunSpec, Starter } from './launcher.ts';

const PASSED_ON: readonly Signal[] = ['SIGUSR1', 'SIGUSR2'];

/**
 * An attempt under any launcher. It makes the files that the step needs before the launcher starts it, notes
 * whether costep has stopped it, and has its files looked at as it ends.
 */
export class AttemptStart implements AttemptHandle {
  private started?: AttemptHandle;
  private hasFailed = false;
  private hasEnded = false;

  constructor(
    starter: Pick<Starter, 'start'>,
    private readonly spec: RunSpec,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    const { step, watched } = spec;
    const start = () => {
      this.started = starter.start(spec, (event) => this.hear(event));
    };
    const settled = watched.files?.settled();
    if (!step.options.mkdir && !step.templates?.length && !watched.after && !settled && !watched.files?.fault)
      start();
    else
      void makeFiles(spec, settled).then((fault) => {
        if (fault) this.endUnstarted({ code: EXIT.cannotWrite, cause: { kind: 'cannot-prepare', ...fault } });
        if (this.hasEnded) return;
        start();
        emit({ type: 'spawned' });
      });
  }

  get processes(): string[] {
    return this.started?.processes ?? [];
  }

  get command(): string[] {
    return this.started?.command ?? this.spec.step.command;
  }

  get isWitnessed(): boolean {
    return this.started?.isWitnessed ?? this.spec.watched.witness;
  }

  isQueued(): boolean {
    return !this.started || Boolean(this.started.isQueued?.());
  }

  signal(signal: Signal): void {
    const { watched } = this.spec;
    const isStop = signal === watched.stopOn || !PASSED_ON.includes(signal);
    watched.isStopped ||= isStop && !this.hasFailed;
    if (this.started) this.started.signal(signal);
    else if (isStop) this.endUnstarted(killedBy(signal));
  }

  kill(): void {
    this.spec.watched.isStopped ||= !this.hasFailed;
    if (this.started) this.started.kill();
    else this.endUnstarted(killedBy('SIGKILL'));
  }

  lastOutputAt(): number {
    return this.started?.lastOutputAt() ?? now();
  }

  async inspect(): Promise<Inspection> {
    return this.started?.inspect() ?? { ok: true, processes: [], countsWrites: false };
  }

  private hear(event: AttemptEvent): void {
    const { after, files, isStopped = false } = this.spec.watched;
    this.hasFailed ||= event.type === 'rank-failed';
    if (event.type === 'ended' && after) removeAfterFile(after);
    this.emit(event.type === 'ended' && files ? { ...files.end(event, isStopped), type: 'ended' } : event);
  }

  private endUnstarted(reason: ExitReason): void {
    if (!this.hasEnded) queueMicrotask(() => this.hear({ type: 'ended', ...reason, lastLines: [] }));
    this.hasEnded = true;
  }
}

/** Returns what stopped that, if anything. */
async function makeFiles(
  { step, watched }: RunSpec,
  settled?: Promise<void>,
): Promise<FileFault | undefined> {
  if (watched.files?.fault) return watched.files.fault;
  await settled;
  const { chdir, mkdir: makesFolder } = step.options;
  try {
    if (makesFolder && chdir) await mkdir(chdir, { recursive: true });
    if (watched.after) await writeAfterFile(watched.after);
  } catch (error) {
    if (!isSystemError(error)) throw error;
    return { path: error.path ?? watched.after?.file ?? '', reason: reasonOf(error) };
  }
  return copyTemplates(step, watched.files?.keepsCopies);
}

function killedBy(signal: Signal): ExitReason {
  const code = signalCode(signal);
  return { code, cause: { kind: 'exited', code, signal } };
}
