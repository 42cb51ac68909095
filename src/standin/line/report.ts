import { unique } from '../../base/lists.ts';
import { say } from '../../base/voice.ts';
import { listed } from '../../base/words.ts';
import type { Cause } from '../../engine/causes.ts';
import type { EngineEvent, Wait } from '../../engine/events.ts';
import type { Shape } from '../../placement/shape.ts';
import { describeEvent, levelOf } from '../../report/events.ts';
import type { LineJob } from './job.ts';

/** What there is to say of one line of srun or mpirun. */
export interface LineFacts {
  tool: 'srun' | 'mpirun';
  name: string;
  shape: Shape;
  /** What it gets less of than from the real tool. */
  less?: { gets: string; instead: string; repair: string };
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
    private readonly job: LineJob,
  ) {}

  /** The real tool's exit code says nothing of these. */
  get wasEndedByCostep(): boolean {
    return this.cause !== undefined && UNTOLD_BY_TOOL.includes(this.cause.kind);
  }

  hear(event: EngineEvent): void {
    const { name, warning } = this.facts;
    const { notes, settings, caller } = this.job;
    const text = () => describeEvent(event, 'the line again', 'variables');
    switch (event.type) {
      case 'submitted':
        if (this.takesWholeNodes) notes.noteWhole(name);
        if (warning && notes.isFirstToSay(warning)) say(warning);
        break;
      case 'waiting':
        this.tellWait(event, text());
        break;
      case 'launched':
        this.wasLaunched = true;
        break;
      case 'begun':
        this.hasBegun = true;
        if (this.hasWaited && !settings.quiet) say(text());
        this.tellLess();
        break;
      case 'ended':
        this.cause = event.outcome.cause;
        if (this.wasEndedByCostep) say(text());
        break;
      case 'halted':
        say(`cannot write ${event.path}: ${event.reason}`);
        break;
      case 'stopping':
        if (!caller) say(text()); // a step's own run has said so
        break;
      default:
        if (levelOf(event) === 'notice') say(text());
    }
  }

  private get takesWholeNodes(): boolean {
    return Boolean(this.facts.shape.allCpus || this.facts.shape.allGpus);
  }

  private tellWait({ wait, waitedSeconds }: { wait: Wait; waitedSeconds?: number }, text: string): void {
    const { name, tool, howToShare } = this.facts;
    const { notes, caller } = this.job;
    // The lines of a sweep wait for each other as a matter of course, so only a long wait is news.
    if (caller && waitedSeconds === undefined && (wait.kind === 'room' || wait.kind === 'turn')) return;
    this.hasWaited = true;
    const ahead = [
      ...(wait.kind === 'room' ? wait.holders : []),
      ...(wait.kind === 'turn' ? [wait.behind] : []),
    ];
    const whole = unique([
      ...ahead.filter((one) => notes.tookWholeNodes(one)),
      ...(this.takesWholeNodes ? [name] : []),
    ]);
    const advice = `${listed(whole)} ${whole.length > 1 ? 'take' : 'takes'} whole nodes, as under ${tool}. ${howToShare}`;
    say(whole.length > 0 ? `${text}\n${advice}` : text);
  }

  /** Once a job for lines of one shape. */
  private tellLess(): void {
    const { name, tool, shape, less } = this.facts;
    if (!less) return;
    const text = `gets ${less.gets}, so that other steps fit beside it, where ${tool} alone would give it ${less.instead}. For that, ${less.repair}.`;
    if (this.job.notes.isFirstToSay(`${shape.ranks} ${text}`)) say(`${name} ${text}`);
  }
}
