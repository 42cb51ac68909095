import type { StepDetail } from '../../control/step-detail.ts';
import { stackLines } from '../processes.ts';
import { stateWordOf } from '../results/columns.ts';
import { rankLines } from './ranks.ts';

export function detailLines({ step, live }: StepDetail): string[] {
  const parts = [
    [`${step.name}: ${stateWordOf(step)}.`],
    live ? rankLines(live) : [],
    stackLines(live?.processes ?? []),
  ];
  return parts
    .filter((lines) => lines.length > 0)
    .flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}
