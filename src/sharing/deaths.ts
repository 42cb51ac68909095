import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { awaitOrphans } from '../campaign/orphans.ts';
import { isFinal } from '../campaign/results.ts';
import { hasSavedWork } from '../campaign/state.ts';
import { readRun } from '../record/journal-file.ts';
import type { Member, SharedEnd } from './entries.ts';
import { shareIdOf } from './place.ts';
import type { Death } from './shared-run.ts';

/** Reads from a dead run's journal how the steps that it `held` have ended, and waits until the others are gone. */
export async function buryRun(
  member: Member,
  held: readonly string[],
  graceSeconds: number,
  env: Environment,
): Promise<Death | undefined> {
  const death: Death = { run: member.run, ended: [], saved: [] };
  const record =
    held.length > 0 ? readRun({ id: member.run, file: member.file }, ['witnessed', 'waiting']) : undefined;
  if (!record) return death;
  const ids = new Set(held);
  const lastAttempts = new Map(record.attempts.map((attempt) => [attempt.step, attempt]));
  for (const [index, step] of record.steps.entries()) {
    const [id, { outcome, files }, attempt] = [shareIdOf(step), step, lastAttempts.get(index)];
    if (!ids.has(id) || step.kept || !outcome || outcome.state === 'skipped') continue;
    const end: SharedEnd = { id, claim: attempt?.claim, outcome, follows: attempt?.follows, files };
    if (isFinal(outcome) && outcome.cause?.kind !== 'saved-work') death.ended.push(end);
    else if (hasSavedWork(outcome)) death.saved.push(id);
  }
  const run = { ...member, id: member.run, liveness: 'gone' as const };
  const unended = record.attempts.flatMap((attempt) => (attempt.outcome ? [] : [{ run, attempt }]));
  try {
    await awaitOrphans(unended, graceSeconds, env);
    return death;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(error.message);
    return undefined;
  }
}
