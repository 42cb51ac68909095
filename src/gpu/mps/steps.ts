import type { RunSpec, Starter } from '../../launchers/launcher.ts';
import { MpsAttempt } from './attempt.ts';
import type { Upset } from './daemon.ts';
import type { Daemons } from './daemons.ts';

type Start = Starter['start'];

/** A step leaves MPS after this many upsets that it may have caused, or this many of any kind, so that it comes to an end. */
const MOST_UPSETS = { suspect: 2, any: 3 };

/** A process that finds no daemon here runs without MPS, even where the site has one. */
const WITHOUT_MPS = ['/usr/bin/env', 'CUDA_MPS_PIPE_DIRECTORY=/nonexistent', '/usr/bin/nice', '-n', '0'];

/** Returns `start` for a run with `--mps`. */
export function withMps(start: Start, daemons: Daemons, say: (text: string) => void): Start {
  const upsets = new Map<number, typeof MOST_UPSETS>();
  let hasSaid = false;
  return (spec, emit) => {
    const { step, watched, placement } = spec;
    const counts = upsets.get(step.index) ?? { suspect: 0, any: 0 };
    const noteUpset = ({ kind }: Upset, isOwn: boolean) =>
      upsets.set(step.index, {
        suspect: counts.suspect + Number(isOwn || kind === 'fault'),
        any: counts.any + 1,
      });
    const mustLeave = counts.suspect >= MOST_UPSETS.suspect || counts.any >= MOST_UPSETS.any;
    const joins = (step.shape.mps && !mustLeave) || isOnExclusiveGpu(spec);
    if (joins && daemons.of(placement).length > 0)
      return new MpsAttempt(start, spec, emit, daemons, noteUpset).handle;
    if (!mustLeave) return start(spec, emit);
    if (!hasSaid)
      say(
        `${step.name} has met ${counts.any} faults under MPS, so it runs without. So will any other step that does.`,
      );
    hasSaid = true;
    return start({ ...spec, watched: { ...watched, prefix: WITHOUT_MPS } }, emit);
  };
}

/** Once a server runs on such a GPU, only its clients can use it. */
function isOnExclusiveGpu({ placement: { shares }, nodeSet, step }: RunSpec): boolean {
  const isExclusive = (host: string, id: string) =>
    nodeSet.node(host)?.gpus.some((gpu) => gpu.id === id && gpu.isExclusive);
  const hasOneEach = shares.every(({ gpus, ranks }) => gpus.length <= ranks) && !step.options.torch;
  return hasOneEach && shares.some(({ host, gpus }) => gpus.some((id) => isExclusive(host, id)));
}
