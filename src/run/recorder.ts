import { foldHosts } from '../base/hostlist.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import { mapsItself } from '../launchers/mpirun/own-layout.ts';
import type { Entry, Launched } from '../record/entries.ts';
import { describeCause, describeEnd } from '../report/causes.ts';
import { skippedAfter } from '../report/tally.ts';
import { describeWait } from '../report/waits.ts';

/** The journal's entries for one of the engine's events. Each has its cause as a tagged value beside the text. */
export function entriesFor(event: EngineEvent): Entry[] {
  switch (event.type) {
    case 'launched':
      return [launched(event)];
    case 'begun': {
      const { assignment, stepId, output, waitedSeconds } = event;
      return [
        {
          type: 'begun',
          claim: assignment.claim,
          stepId,
          output,
          waited: Math.round(waitedSeconds * 1000) / 1000,
        },
      ];
    }
    case 'witnessed':
      return [{ type: 'witnessed', claim: event.assignment.claim, ranks: event.ranks }];
    case 'requeued': {
      const { assignment, cause } = event;
      return [
        {
          type: 'refused',
          claim: assignment.claim,
          reason: 'reason' in cause ? cause.reason : describeCause(cause),
          cause,
        },
      ];
    }
    case 'waiting': {
      const { step, wait } = event;
      return [
        { type: 'waiting', step: step.index, reason: describeWait(step, wait), cause: { kind: wait.kind } },
      ];
    }
    case 'ended':
      return [ended(event)];
    case 'skipped': {
      const skipped = skippedAfter(event.because);
      const outcome = { ...skipped, detail: describeCause(skipped.cause) };
      return event.steps.map(({ index }) => ({ type: 'ended', step: index, outcome }));
    }
    default:
      return [];
  }
}

function launched({ assignment, due, isWitnessed }: Extract<EngineEvent, { type: 'launched' }>): Launched {
  const { step, placement, claim } = assignment;
  const { shape } = step;
  return {
    type: 'launched',
    step: step.index,
    claim,
    due,
    launcher: step.launcher,
    hold: placement.hold,
    hosts: foldHosts(placement.hosts),
    shares: placement.shares,
    cpusPerRank: shape.cpusPerRank,
    gpusPerRank: shape.gpuMiB ? 1 : shape.gpusPerRank,
    sharesCpus: Boolean(shape.overcommit),
    ownMapping: mapsItself(step) || undefined,
    witnessed: isWitnessed,
  };
}

function ended(event: Ended): Entry {
  const { step, claim, outcome, retry, lastLines, output, ranks } = event;
  return {
    type: 'ended',
    step: step.index,
    claim,
    outcome: { ...outcome, detail: describeEnd(event) },
    retried: retry ? true : undefined,
    lastLines: lastLines.length > 0 ? lastLines : undefined,
    output,
    ranks,
  };
}
