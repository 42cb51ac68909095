import { forwardTo } from '../engine/handles.ts';
import type { AttemptEvent, Ending } from '../engine/ports.ts';
import type { RunSpec, Starter } from '../launchers/launcher.ts';
import { usesGpus } from '../placement/shape.ts';
import { ranOutOfGpuMemory, shortageOf } from './out-of-memory.ts';
import { GpuTally } from './tally.ts';
import type { GpuWatch } from './watch.ts';

type Start = Starter['start'];

/** Returns `start` for a run whose GPUs are measured. An attempt's end then tells what it used, and what it lacked. */
export function withGpuWatch(start: Start, watch: GpuWatch, say: (text: string) => void): Start {
  let hasMissedMps = false;
  return (spec, emit) => {
    if (!mayUseGpus(spec)) return start(spec, emit);
    const tally = new GpuTally(spec);
    const end = (ending: Ending) => {
      watch.remove(tally);
      tally.leaveNeighbours();
      if (spec.watched.mps && tally.wasWithoutMps && !hasMissedMps) {
        hasMissedMps = true;
        say(
          `${spec.step.name} did not reach its MPS daemon, and ran without. A container needs ${spec.watched.mps.pipe} bound into it.`,
        );
      }
      const { usage } = tally;
      const ranks = usage && tally.corrected([...tally.ranks]);
      emit({ type: 'ended', ...ending, ...(usage && { usage: { ...ending.usage, ...usage }, ranks }) });
    };
    const explainAndEnd = async (ending: Ending) => {
      await watch.sample(tally);
      const cause = { ...ending.cause, gpuShortage: shortageOf(tally, ending) };
      end({ ...ending, cause });
    };
    const hear = (event: AttemptEvent) => {
      if (event.type === 'begun') watch.add(tally);
      if ('ranks' in event && event.ranks) tally.witness(event.ranks);
      if (event.type !== 'ended') emit(event);
      else if (ranOutOfGpuMemory(spec, event)) void explainAndEnd(event);
      else end(event);
    };
    const handle = start(spec, hear);
    return forwardTo(() => handle, {
      async inspect(...args) {
        const [inspection] = await Promise.all([handle.inspect(...args), watch.sample(tally)]);
        const usesGpu = tally.wasBusy;
        tally.wasBusy = false;
        return inspection.ok ? { ...inspection, usesGpu } : inspection;
      },
    });
  };
}

/** On a workstation, and beside other steps under `--overlap`, a step may keep GPUs that it never asked for. */
function mayUseGpus({ step: { shape, defaulted }, allocation }: RunSpec): boolean {
  const seesAll =
    allocation.kind === 'local' || (shape.hold === 'none' && allocation.nodes.some(({ gpus }) => gpus[0]));
  return usesGpus(shape) || (defaulted.gpus && seesAll);
}
