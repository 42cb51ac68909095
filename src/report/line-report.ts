import { unique } from '../base/lists.ts';
import { say } from '../base/voice.ts';
import { listed } from '../base/words.ts';
import type { Cause, Wait } from '../engine/causes.ts';
import type { EngineEvent } from '../engine/events.ts';
import { usesGpus } from '../placement/shape.ts';
import type { JobNotes } from '../standin/job-notes.ts';
import type { LineResources } from '../standin/rules.ts';
import { describeEvent, levelOf } from './events.ts';

/** srun tells of the other ends itself. */
const UNTOLD_BY_SRUN: Cause['kind'][] = ['gave-up', 'stalled', 'launch-timeout', 'cancelled'];

/** Adds to srun's words only what srun keeps to itself: a wait, a stall, and a line that gets less. */
export class LineReport {
  wasLaunched = false;
  hasBegun = false;
  cause?: Cause;
  private hasWaited = false;

  constructor(
    private readonly resources: LineResources,
    private readonly notes: JobNotes,
    private readonly isQuiet: boolean,
  ) {}

  /** srun's exit code says nothing of these. */
  get wasEndedByCostep(): boolean {
    return this.cause !== undefined && UNTOLD_BY_SRUN.includes(this.cause.kind);
  }

  readonly prefixOf = (): string => '';

  readonly tell = (event: EngineEvent): void => {
    if (event.type === 'submitted' && this.takesWholeNodes)
      this.notes.noteWhole(this.resources.srunOptions.name);
    if (event.type === 'launched') this.wasLaunched = true;
    if (event.type === 'begun') this.hasBegun = true;
    if (event.type === 'ended') this.cause = event.outcome.cause;
    for (const text of this.wordsFor(event)) say(text);
  };

  private get takesWholeNodes(): boolean {
    return Boolean(this.resources.shape.allCpus || this.resources.shape.allGpus);
  }

  private wordsFor(event: EngineEvent): string[] {
    const text = () => describeEvent(event, 'the line again').replace('--max-wait', 'COSTEP_MAX_WAIT');
    switch (event.type) {
      case 'waiting':
        this.hasWaited = true;
        return [[text(), ...this.sharingAdvice(event.wait)].join('\n')];
      case 'begun':
        return [...(this.hasWaited && !this.isQuiet ? [text()] : []), ...this.lessNotice()];
      case 'ended':
        return this.wasEndedByCostep ? [text()] : [];
      case 'stalled':
        return [text().replace(/--on-stall kill.*/, 'COSTEP_ON_STALL=kill stops such a step.')];
      case 'halted':
        return [`cannot write ${event.path}: ${event.reason}`];
      default:
        return levelOf(event) === 'notice' ? [text()] : [];
    }
  }

  /** What the line gets less of than under plain srun, once a job for lines of one shape. */
  private lessNotice(): string[] {
    const { cpus, gpus, srunOptions, layout } = this.resources;
    const lesses = [cpus.less, gpus.less].filter((less) => less !== undefined);
    const all = (key: 'gets' | 'instead') => listed(lesses.map((less) => less[key]));
    const flags = lesses.map(({ flag }) => flag).join(' ');
    const text = `gets ${all('gets')}, so that other steps fit beside it, where srun alone would give it ${all('instead')}. For that, add ${flags}.`;
    const isNews = lesses.length > 0 && this.notes.isFirstToSay(`${layout.ranks} ${text}`);
    return isNews ? [`${srunOptions.name} ${text}`] : [];
  }

  /** For a line that waits for whole nodes, or behind one that has them. */
  private sharingAdvice(wait: Wait): string[] {
    const { srunOptions, shape } = this.resources;
    const ahead = [
      ...(wait.kind === 'room' ? wait.holders : []),
      ...(wait.kind === 'turn' ? [wait.behind] : []),
    ];
    const whole = ahead.filter((name) => this.notes.tookWholeNodes(name));
    const names = unique([...whole, ...(this.takesWholeNodes ? [srunOptions.name] : [])]);
    if (names.length === 0) return [];
    const flags = usesGpus(shape) ? '-n, -c and --gpus-per-task (or --gres=none)' : '-n and -c';
    const take = names.length > 1 ? 'take' : 'takes';
    return [
      `${listed(names)} ${take} whole nodes, as under srun. Lines share a node when they state ${flags}.`,
    ];
  }
}
