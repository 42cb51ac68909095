import type { AttemptHandle } from '../../engine/ports.ts';
import type { ExitReason } from '../../launchers/blame.ts';
import { Ranks, type Wiring } from '../../launchers/ranks.ts';
import { ReportFiles } from '../../launchers/report-files.ts';
import { SrunMessageReader } from '../../launchers/srun/message-reader.ts';
import { SILENT_START_SECONDS, StepSignals } from '../../launchers/srun/signals.ts';
import { readSrunMessage, type SrunMessage } from '../../slurm/messages.ts';
import { readRunningSteps } from '../../slurm/queries.ts';
import type { LineAttempt } from '../line/run.ts';
import { lineLaunch } from './command.ts';
import { allowsWrapper } from './grant.ts';
import type { LineResources } from './rules.ts';

type Refused = Extract<SrunMessage, { type: 'refused' | 'interconnect-full' }>;

const WIRING: Wiring = { stdio: ['inherit', 'fifo'], cost: { files: 3, processes: 8 } };
/** After this many launches that Slurm has turned away, a few seconds, costep looks whether anything is in the way at all. */
const MOST_UNEXPLAINED_REFUSALS = 5;

/** One launch of a line. srun keeps its output, files and exit code to itself, unless Slurm turns the step away. */
export class StandInAttempt {
  readonly handle: AttemptHandle;
  private readonly ranks: Ranks;
  private readonly srunMessages: SrunMessageReader;
  private readonly signals: StepSignals;
  private readonly files?: ReportFiles;
  private readonly write: (line: string) => void;
  /** srun's first words. It would repeat them at the next launch. */
  private held?: string[] = [];
  private refused?: Refused;

  constructor(
    srun: string,
    resources: LineResources,
    private readonly attempt: LineAttempt,
  ) {
    const { spec, context, emit } = attempt;
    const { srunOptions } = resources;
    const isFiled = allowsWrapper(srunOptions) && srunOptions.has('output', 'error');
    const reportsTo = isFiled ? `${spec.hostfile}.reports` : undefined;
    const ranks = new Ranks(spec, lineLaunch(srun, resources, spec, reportsTo), context, emit);
    this.ranks = ranks;
    this.srunMessages = new SrunMessageReader(spec.step.shape.ranks);
    this.signals = new StepSignals(ranks, this.srunMessages);
    if (reportsTo) this.files = new ReportFiles(reportsTo);
    ranks.start(WIRING);
    const errors = ranks.children[0]?.streams[2];
    const writer = errors && ranks.output.writer('launcher', errors);
    this.write = (line) => writer?.write(Buffer.from(`${line}\n`));
    ranks.listen(errors, 'err', 'srun', (line) => this.hear(line));
    this.files?.feed(ranks);
    ranks.onReport = () => this.started();
    ranks.later(SILENT_START_SECONDS, () => void this.afterSilence());
    void ranks.finish(([exit]) => this.verdict(exit?.code ?? 1), this.settled());
    const handle = ranks.handle(WIRING, this.signals);
    const unheard = { ok: false, reason: 'its ranks did not report' } as const;
    this.handle = { ...handle, inspect: async () => (ranks.started.length > 0 ? handle.inspect() : unheard) };
  }

  /** Returns whether the line is kept from the user for now. */
  private hear(line: string): boolean {
    const message = readSrunMessage(line);
    const isRefusal = message.type === 'refused' || message.type === 'interconnect-full';
    if (isRefusal && this.ranks.started.length === 0) this.refused = message;
    if (message.type === 'rank-failed') {
      // An srun that a rank started was refused, and not this one.
      this.refused = undefined;
      this.ranks.beginOnceReported();
      this.started();
      this.attempt.emit({ type: 'rank-failed' });
    }
    const isOfOtherStep =
      message.type === 'cancelled' && (this.ranks.stepId ?? message.step) !== message.step;
    // srun does not launch again where a node was unreachable, so neither does costep.
    if (!isRefusal && !isOfOtherStep && message.type !== 'unreachable') this.srunMessages.hear(message);
    if (isRefusal && this.refused) this.held ??= [];
    this.held?.push(line);
    return this.held !== undefined;
  }

  private started(): void {
    this.release();
    this.signals.sendOnceStarted();
  }

  private release(): void {
    for (const line of this.held ?? []) this.write(line);
    this.held = undefined;
  }

  /** Ranks that cannot be heard have begun once Slurm lists their step. */
  private async afterSilence(): Promise<void> {
    if (this.ranks.hasBegun || this.refused) return;
    this.release();
    if (this.ranks.launch.reports !== 'none' && !this.files) return;
    const stepId = (await this.signals.slurmId())?.split('.')[1];
    if (this.refused) return;
    this.ranks.stepId ??= stepId;
    this.ranks.begin(SILENT_START_SECONDS);
    this.signals.sendOnceStarted();
  }

  private async settled(): Promise<void> {
    await this.ranks.children[0]?.drained;
    await this.files?.close();
    const { refused } = this;
    const { serial, allocation } = this.attempt.spec;
    if (refused?.type !== 'refused' || serial + 1 < MOST_UNEXPLAINED_REFUSALS) return;
    // With nothing in its way, it is costep's choice of nodes that Slurm will never grant.
    const running = await readRunningSteps(allocation.job?.id ?? '');
    if (running?.length === 0) this.refused = { ...refused, isTransient: false };
  }

  private verdict(code: number): ExitReason {
    if (code !== 0 && this.refused && this.ranks.started.length === 0) this.srunMessages.hear(this.refused);
    else {
      this.release();
      this.attempt.onExit(code);
    }
    return { ...this.srunMessages.verdict(code), suspectsNode: false };
  }
}
