import { sum, unique } from '../../base/lists.ts';
import { count, duration, number } from '../../base/words.ts';
import type { EngineEvent } from '../../engine/events.ts';
import type { Step } from '../../placement/step.ts';
import { obstacleTo } from './eligible.ts';

const MANY_STEPS = 50;
const SAMPLE_SIZE = 40;
const SHORT_SECONDS = 5;

interface Timed {
  host: string;
  launchedAt: number;
  /** From its launch until its rank ran, and from then until its srun had ended. */
  starting: number;
  running: number;
}

/** Watches the first steps of a run without `--pack`. If they are short and many more follow, it says so once. */
export function packHint(
  steps: readonly Step[],
  now: () => number,
  say: (text: string) => void,
): (event: EngineEvent) => void {
  const total = sum(steps, (step) => Number(couldBePacked(step)));
  const launches = new Map<string, Pick<Timed, 'host' | 'launchedAt'>>();
  const sample: Timed[] = [];
  return (event) => {
    if (total < MANY_STEPS || sample.length === SAMPLE_SIZE) return;
    if (event.type === 'launched' && couldBePacked(event.assignment.step))
      launches.set(event.assignment.claim, {
        host: event.assignment.placement.hosts[0] ?? '',
        launchedAt: now(),
      });
    const launch = event.type === 'ended' && launches.get(event.claim ?? '');
    if (!launch || event.seconds === undefined) return;
    sample.push({ ...launch, running: event.seconds, starting: now() - launch.launchedAt - event.seconds });
    const hint = sample.length === SAMPLE_SIZE && hintFrom(sample, [...launches.values()], total, now());
    if (hint) say(hint);
  };
}

function couldBePacked({ launcher, options, shape }: Step): boolean {
  return launcher === 'srun' && !obstacleTo({ options, ranks: shape.ranks, lone: false });
}

function hintFrom(
  sample: Timed[],
  launched: Pick<Timed, 'host' | 'launchedAt'>[],
  total: number,
  at: number,
): string | undefined {
  const [starting, running] = [sum(sample, (one) => one.starting), sum(sample, (one) => one.running)];
  const elapsed = at - (launched[0]?.launchedAt ?? at);
  // The first to end are the shortest, so the steps that still run count too.
  const lanes = Math.max(1, launched.length - sample.length);
  const secondsEach = (elapsed * lanes) / sample.length;
  if (running / sample.length > SHORT_SECONDS || (lanes < sample.length && secondsEach > 2 * SHORT_SECONDS))
    return undefined;
  const saved = ((starting / sample.length) * total) / lanes;
  const workers = unique(launched.map(({ host }) => host)).length;
  return `these steps run for about ${duration(running / sample.length)} and take ${duration(starting / sample.length)} to start. --pack would save about ${duration(saved)} of this run, and make ${count(workers, 'Slurm step')} instead of ${number(total)}.`;
}
