import { now } from '../../base/timers.ts';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import type { RunSpec, Starter } from '../launcher.ts';

/** `srun --immediate` waits this long, but gives up sooner when another of the job's steps ends. */
const IMMEDIATE_SECONDS = 1;
const MOST_TRIES = 5;

/**
 * Before 22.05 a worker is in a Slurm step's way until it has left, a moment after its last task. A step that is
 * turned away for that is tried again under the same claim, or packed steps would take its room every time.
 */
export function startAfterWorkers(
  starter: Starter,
  spec: RunSpec,
  emit: (event: AttemptEvent) => void,
): AttemptHandle {
  if (spec.allocation.release.sharesAll || spec.step.launcher !== 'srun') return starter.start(spec, emit);
  let [triesLeft, triedAt, hasBegun] = [MOST_TRIES, now(), false];
  const hear = (event: AttemptEvent) => {
    hasBegun ||= event.type === 'begun';
    if (event.type === 'exited' && !hasBegun) return;
    const isTurnedAway = event.type === 'ended' && event.cause.kind === 'refused' && event.cause.isTransient;
    if (!isTurnedAway || now() - triedAt >= IMMEDIATE_SECONDS || --triesLeft <= 0) return emit(event);
    try {
      triedAt = now();
      handle = starter.start(spec, hear);
    } catch {
      // The engine's next launch meets the same error, and knows what to do about it.
      emit(event);
    }
  };
  let handle = starter.start(spec, hear);
  return {
    processes: handle.processes,
    isWitnessed: handle.isWitnessed,
    command: handle.command,
    signal(signal) {
      triesLeft = 0;
      handle.signal(signal);
    },
    kill() {
      triesLeft = 0;
      handle.kill();
    },
    lastOutputAt: () => handle.lastOutputAt(),
    inspect: () => handle.inspect(),
  };
}
