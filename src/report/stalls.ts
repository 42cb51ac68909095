import { duration, listed, printable, type Settings, spelled } from '../base/words.ts';
import type { Stalled } from '../engine/events.ts';
import { MOST_DESCRIBED } from '../engine/stall-watch.ts';
import { describeProcessState, stackLines } from './processes.ts';
import { names } from './resources.ts';

export function describeStalls(
  {
    steps,
    beganTogether,
  }: {
    steps: Stalled[];
    beganTogether: boolean;
  },
  settings: Settings = 'flags',
): string {
  const lines = steps.slice(0, MOST_DESCRIBED).flatMap(describeStall);
  if (steps.length > MOST_DESCRIBED)
    lines.push(`${names(steps.slice(MOST_DESCRIBED).map(({ step }) => step))} stalled too.`);
  if (beganTogether)
    lines.push(
      'These steps began together and stalled together, so they may block each other at start-up. Try --stagger 30s.',
    );
  if (steps.some(({ step }) => step.options['on-stall'] === 'warn'))
    lines.push(
      `${spelled('on-stall', settings, 'kill')} stops such a step${settings === 'flags' ? ', and --retries runs it again' : ''}.`,
    );
  return lines.join('\n');
}

function describeStall({ step, idleSeconds, byOutput, processes }: Stalled): string[] {
  const each = processes.map(
    ({ host, pid, command, state, cpuSeconds }) =>
      `${printable(command)} (pid ${pid} on ${host}, ${describeProcessState(state)}, ${duration(cpuSeconds)} of CPU in all)`,
  );
  return [
    `${step.name} has stalled: no output${byOutput ? '' : ' and no CPU progress'} for ${duration(idleSeconds)}.`,
    ...(byOutput ? [] : [`  Idle: ${listed(each)}.`]),
    ...stackLines(processes).map((line) => `  ${line}`),
  ];
}
