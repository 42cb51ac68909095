import { forwardTo } from './handles.ts';
import type { Assignment, AttemptEvent, AttemptHandle, Ports } from './ports.ts';

/** `srun --immediate` waits this long, but gives up sooner when another of the job's steps ends. */
const IMMEDIATE_SECONDS = 1;
const MAX_LAUNCHES = 5;

/**
 * Before Slurm 22.05 a worker is in a step's way until it has left, a moment after its last task. A step that is
 * turned away for that is launched again under the same claim, or packed steps would take its room every time.
 */
export function launchAfterWorkers(
  { launch, clock }: Pick<Ports, 'launch' | 'clock'>,
  assignment: Assignment,
  emit: (event: AttemptEvent) => void,
): AttemptHandle {
  let [launchesLeft, launchedAt, hasBegun] = [MAX_LAUNCHES, clock.now(), false];
  const hear = (event: AttemptEvent) => {
    hasBegun ||= event.type === 'begun';
    if (event.type === 'exited' && !hasBegun) return;
    const isTurnedAway = event.type === 'ended' && event.cause.kind === 'refused' && event.cause.isTransient;
    if (!isTurnedAway || clock.now() - launchedAt >= IMMEDIATE_SECONDS || --launchesLeft <= 0)
      return emit(event);
    launchedAt = clock.now();
    handle = launch(assignment, hear);
    emit({ type: 'spawned' });
  };
  let handle = launch(assignment, hear);
  return forwardTo(() => handle, {
    signal(signal) {
      launchesLeft = 0;
      handle.signal(signal);
    },
    kill() {
      launchesLeft = 0;
      handle.kill();
    },
  });
}
