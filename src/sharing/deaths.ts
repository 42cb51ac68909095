import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { awaitOrphans } from '../campaign/orphans.ts';
import { UNUSED_LINES } from '../campaign/records.ts';
import { isFinal } from '../campaign/results.ts';
import { readRun } from '../record/journal-file.ts';
import type { Death, Member } from './entries.ts';
import { keyPartOf } from './forms.ts';

/** Reads from a dead run's journal how the steps that it `held` have ended, and waits until the others are gone. */
export async function buryRun(
  member: Member,
  held: readonly string[],
  graceSeconds: number,
  env: Environment,
): Promise<Death | undefined> {
  const death: Death = { run: member.run, ended: [] };
  const record = held.length > 0 ? readRun({ id: member.run, file: member.file }, UNUSED_LINES) : undefined;
  if (!record) return death;
  const ids = new Map(held.map((id) => [keyPartOf(id), id]));
  const lastAttempts = new Map(record.attempts.map((attempt) => [attempt.step, attempt]));
  for (const [index, step] of record.steps.entries()) {
    const [id, { outcome }, attempt] = [ids.get(keyPartOf(step.key)), step, lastAttempts.get(index)];
    if (!id || step.kept || !outcome || outcome.state === 'skipped') continue;
    const { claim, follows, inputs, launchedAt } = attempt ?? {};
    if (isFinal(outcome) && outcome.cause?.kind !== 'saved-work')
      death.ended.push({ id, claim, outcome, follows, inputs, launchedAt });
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
