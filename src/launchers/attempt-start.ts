import { rmSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { EXIT, isSystemError, orUndefined, Refusal, reasonOf } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { now } from '../base/timers.ts';
import type { LaunchCause } from '../engine/causes.ts';
import type { AttemptEvent, AttemptHandle, Inspection, Signal } from '../engine/ports.ts';
import { UlimitReached } from '../process/headroom.ts';
import { copyTemplates } from '../request/templates/copy.ts';
import { writeAfterFile } from './after-file.ts';
import { type ExitReason, ownExit } from './blame.ts';
import { ulimitCause } from './children.ts';
import type { FileFault, RunSpec, Starter } from './launcher.ts';
import { PASSED_ON } from './shell-line.ts';

/**
 * An attempt under any launcher. It makes the files that the step needs before the launcher starts it, notes
 * whether costep has stopped it, and has its files looked at as it ends.
 */
export class AttemptStart implements AttemptHandle {
  private started?: AttemptHandle;
  private hasFailed = false;
  private hasEnded = false;

  constructor(
    private readonly starter: Starter,
    private readonly spec: RunSpec,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    const { step, watched } = spec;
    const settled = watched.files?.settled();
    const needsFiles = step.options.mkdir || step.templates?.length || watched.after;
    if (needsFiles || settled || watched.files?.fault || watched.prepared) void this.startLater(settled);
    else this.start();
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
    else if (isStop) this.endUnstarted(ownExit(signalCode(signal)));
  }

  kill(): void {
    this.spec.watched.isStopped ||= !this.hasFailed;
    if (this.started) this.started.kill();
    else this.endUnstarted(ownExit(signalCode('SIGKILL')));
  }

  lastOutputAt(): number {
    return this.started?.lastOutputAt() ?? now();
  }

  async inspect(): Promise<Inspection> {
    return this.started?.inspect() ?? { ok: true, processes: [], countsWrites: false };
  }

  private async startLater(settled?: Promise<void>): Promise<void> {
    const fault = this.spec.watched.files?.fault ?? (await makeFiles(this.spec, settled));
    if (fault) this.endUnstarted({ code: EXIT.cannotWrite, cause: { kind: 'cannot-prepare', ...fault } });
    await this.spec.watched.prepared;
    if (!this.hasEnded) this.start();
    if (this.started) this.emit({ type: 'spawned' });
  }

  private start(): void {
    try {
      this.started = this.starter.start(this.spec, (event) => this.hear(event));
    } catch (error) {
      this.endUnstarted({ code: EXIT.notExecutable, cause: causeOf(error, this.spec) });
    }
  }

  private hear(event: AttemptEvent): void {
    const { after, files, isStopped = false } = this.spec.watched;
    this.hasFailed ||= event.type === 'rank-failed';
    if (event.type === 'ended' && after) orUndefined(() => rmSync(after.file));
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

function causeOf(error: unknown, { hostfile }: RunSpec): LaunchCause {
  if (error instanceof UlimitReached) return { kind: 'ulimit', resource: error.resource };
  if (error instanceof Refusal) return { kind: 'cannot-write', path: 'a pipe', reason: error.message };
  if (!isSystemError(error)) throw error;
  const path = error.path ?? hostfile;
  return ulimitCause(error.code) ?? { kind: 'cannot-write', path, reason: reasonOf(error) };
}
