import { unique } from '../../base/lists.ts';
import { say } from '../../base/voice.ts';
import { listed } from '../../base/words.ts';
import type { Cause } from '../../engine/causes.ts';
import type { EngineEvent, Wait } from '../../engine/events.ts';
import type { Shape } from '../../placement/shape.ts';
import { describeEvent, levelOf } from '../../report/events.ts';
import type { JobNotes } from './job-notes.ts';

/** What there is to say of one line of srun or mpirun. */
export interface LineFacts {
  tool: 'srun' | 'mpirun';
  name: string;
  shape: Shape;
  /** What it gets less of than from the real tool, as the rest of a sentence that starts with its name. */
  less?: string;
  /** A sentence on what lets lines share nodes. */
  howToShare: string;
  /** Said once a job. */
  warning?: string;
}

/** srun and mpirun tell of the other ends themselves. */
const UNTOLD_BY_TOOL: Cause['kind'][] = ['gave-up', 'stalled', 'launch-timeout', 'cancelled'];

/** Adds to the real tool's words only what it keeps to itself: a wait, a stall, and a line that gets less. */
export class LineReport {
  wasLaunched = false;
  hasBegun = false;
  cause?: Cause;
  private hasWaited = false;

  constructor(
    private readonly facts: LineFacts,
    private readonly notes: JobNotes,
    private readonly isQuiet: boolean,
    private readonly isInStep: boolean,
  ) {}

  /** The real tool's exit code says nothing of these. */
  get wasEndedByCostep(): boolean {
    return this.cause !== undefined && UNTOLD_BY_TOOL.includes(this.cause.kind);
  }

  readonly prefixOf = (): string => '';

  readonly tell = (event: EngineEvent): void => {
    if (event.type === 'submitted' && this.takesWholeNodes) this.notes.noteWhole(this.facts.name);
    if (event.type === 'launched') this.wasLaunched = true;
    if (event.type === 'begun') this.hasBegun = true;
    if (event.type === 'ended') this.cause = event.outcome.cause;
    for (const text of this.wordsFor(event)) say(text);
  };

  private get takesWholeNodes(): boolean {
    return Boolean(this.facts.shape.allCpus || this.facts.shape.allGpus);
  }

  private wordsFor(event: EngineEvent): string[] {
    const text = () => describeEvent(event, 'the line again', 'variables');
    switch (event.type) {
      case 'submitted':
        return this.facts.warning && this.notes.isFirstToSay(this.facts.warning) ? [this.facts.warning] : [];
      case 'waiting':
        return this.waitNotice(event, text());
      case 'begun':
        return [...(this.hasWaited && !this.isQuiet ? [text()] : []), ...this.lessNotice()];
      case 'ended':
        return this.wasEndedByCostep ? [text()] : [];
      case 'stopping':
        return this.isInStep ? [] : [text()]; // the step's own run has said so
      case 'halted':
        return [`cannot write ${event.path}: ${event.reason}`];
      default:
        return levelOf(event) === 'notice' ? [text()] : [];
    }
  }

  private waitNotice(
    { wait, waitedSeconds }: Extract<EngineEvent, { type: 'waiting' }>,
    text: string,
  ): string[] {
    // The lines of a sweep wait for each other as a matter of course, so only a long wait is news.
    if (this.isInStep && waitedSeconds === undefined && (wait.kind === 'room' || wait.kind === 'turn'))
      return [];
    this.hasWaited = true;
    return [[text, ...this.sharingAdvice(wait)].join('\n')];
  }

  /** What the line gets less of than under the real tool, once a job for lines of one shape. */
  private lessNotice(): string[] {
    const { name, shape, less } = this.facts;
    return less && this.notes.isFirstToSay(`${shape.ranks} ${less}`) ? [`${name} ${less}`] : [];
  }

  /** For a line that waits for whole nodes, or behind one that has them. */
  private sharingAdvice(wait: Wait): string[] {
    const { tool, howToShare } = this.facts;
    const ahead = [
      ...(wait.kind === 'room' ? wait.holders : []),
      ...(wait.kind === 'turn' ? [wait.behind] : []),
    ];
    const whole = ahead.filter((name) => this.notes.tookWholeNodes(name));
    const names = unique([...whole, ...(this.takesWholeNodes ? [this.facts.name] : [])]);
    if (names.length === 0) return [];
    const take = names.length > 1 ? 'take' : 'takes';
    return [`${listed(names)} ${take} whole nodes, as under ${tool}. ${howToShare}`];
  }
}
