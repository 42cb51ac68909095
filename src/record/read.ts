import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import type { Witness } from '../launchers/reports.ts';
import { FORMAT, type Header, type Launched, type Line, type Outcome, type RecordedStep } from './entries.ts';

export interface Attempt extends Omit<Launched, 'type'> {
  name: string;
  launchedAt: number;
  /** When the first rank was heard from, by costep's own clock. */
  begunAt?: number;
  /** When the last one was. */
  witnessedAt?: number;
  endedAt?: number;
  stepId?: string;
  ranks: Witness[];
  outcome?: Outcome;
}

export interface StepRecord extends RecordedStep {
  /** Absent while the step has yet to end for good. */
  outcome?: Outcome;
  waiting?: { since: number; reason: string };
}

export interface RunRecord extends Omit<Header, 'type' | 'steps'> {
  id: string;
  startedAt: number;
  finishedAt?: number;
  /** The time of its last line. */
  lastAt: number;
  steps: StepRecord[];
  /** In the order of their launch. Those that Slurm turned away are left out. */
  attempts: Attempt[];
}

/** The runs in a journal, oldest first. A line torn by a crash or a full disk is passed over. */
export function parseJournal(text: string, file: string): RunRecord[] {
  const lines = text.split('\n').flatMap((line): Line[] => {
    try {
      return line.trim().startsWith('{') ? [JSON.parse(line)] : [];
    } catch {
      return [];
    }
  });
  const newer = lines.find((line) => line.type === 'run' && line.format > FORMAT);
  if (newer?.type === 'run')
    throw new Refusal(
      `${file} has format ${newer.format}, from costep ${newer.costep}. Use that release or a later one.`,
    );
  return replay(lines);
}

export function replay(lines: Iterable<Line>): RunRecord[] {
  const runs = new Map<string, RunRecord>();
  const attempts = new Map<string, Attempt>();
  const turnedAway = new Set<string>();
  for (const line of lines) {
    if (line.type === 'run') {
      const { type: _, run: id, at: startedAt, steps, ...header } = line;
      const done = { state: 'succeeded', code: 0 } as const;
      runs.set(id, {
        ...header,
        id,
        startedAt,
        lastAt: startedAt,
        attempts: [],
        steps: steps.map((step) => ({ ...step, outcome: step.kept && done })),
      });
      continue;
    }
    const run = runs.get(line.run);
    if (run) run.lastAt = line.at;
    const step = 'step' in line ? run?.steps[line.step] : undefined;
    const attempt = 'claim' in line ? attempts.get(line.claim ?? '') : undefined;
    switch (line.type) {
      case 'waiting':
        if (step) step.waiting = { since: step.waiting?.since ?? line.at, reason: line.reason };
        break;
      case 'launched': {
        const { type: _, run: __, at: launchedAt, ...launched } = line;
        const fresh = { ...launched, name: step?.name ?? '', launchedAt, ranks: [] };
        attempts.set(line.claim, fresh);
        run?.attempts.push(fresh);
        break;
      }
      case 'begun':
        if (!attempt) break;
        Object.assign(attempt, { begunAt: line.at, stepId: line.stepId });
        delete run?.steps[attempt.step]?.waiting;
        break;
      case 'witnessed':
        if (!attempt) break;
        attempt.ranks = line.ranks;
        if (line.ranks.length === sum(attempt.shares, ({ ranks }) => ranks)) attempt.witnessedAt = line.at;
        break;
      case 'refused':
        turnedAway.add(line.claim);
        break;
      case 'ended':
        if (attempt) Object.assign(attempt, { endedAt: line.at, outcome: line.outcome });
        if (step && !line.retried) Object.assign(step, { outcome: line.outcome, waiting: undefined });
        break;
      case 'finished':
        if (run) run.finishedAt = line.at;
        break;
    }
  }
  return [...runs.values()].map((run) => ({
    ...run,
    attempts: run.attempts.filter(({ claim }) => !turnedAway.has(claim)),
  }));
}
