import { present } from '../base/lists.ts';
import { duration, listed, printable, type Settings, spelled } from '../base/words.ts';
import type { EngineEvent, Stalled } from '../engine/events.ts';
import { MOST_DESCRIBED } from '../engine/stall-watch.ts';
import { describeCause } from './causes.ts';
import { describeProcessState, stackLines } from './processes.ts';
import { names } from './resources.ts';

export function describeStalls(event: Extract<EngineEvent, { type: 'stalled' }>, settings: Settings): string {
  const { steps, beganTogether } = event;
  const rest = steps.slice(MOST_DESCRIBED).map(({ step }) => step);
  return present([
    ...steps.slice(0, MOST_DESCRIBED).flatMap(describeStall),
    rest.length > 0 && `${names(rest)} stalled too.`,
    beganTogether &&
      'These steps began together and stalled together, so they may block each other at start-up. Try --stagger 30s.',
    steps.some(({ step }) => step.options['on-stall'] === 'warn') &&
      `${spelled('on-stall', settings, 'kill')} stops such a step${settings === 'flags' ? ', and --retries runs it again' : ''}.`,
  ]).join('\n');
}

function describeStall({ step, idleSeconds, byOutput, processes }: Stalled): string[] {
  const each = processes.map(
    ({ host, pid, command, state, cpuSeconds }) =>
      `${printable(command)} (pid ${pid} on ${host}, ${describeProcessState(state)}, ${duration(cpuSeconds)} of CPU in all)`,
  );
  return [
    `${step.name} has stalled: ${describeCause({ kind: 'stalled', idleSeconds, byOutput })}.`,
    ...(byOutput ? [] : [`  Idle: ${listed(each)}.`]),
    ...stackLines(processes).map((line) => `  ${line}`),
  ];
}
