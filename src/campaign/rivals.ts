// The attempts of other steps, and of a step's other versions, that have had its name or its files.

import type { Past } from '../files/attempt.ts';
import type { EarlierAttempt } from '../files/cleaning.ts';
import { OWN_KINDS, type OwnKind, pathsIn } from '../files/outputs.ts';
import { pathIn } from '../files/paths.ts';
import type { Outputs, StepKey } from '../record/entries.ts';
import { type NewestAttempt, type Occupant, placeOf } from './attempts.ts';
import type { Decision, Grounds } from './decide.ts';

interface Rival {
  occupant: Occupant;
  /** It is a former version of the step, and not only a step that wrote the same file. */
  isVersion: boolean;
  /** The output that they have in common, if it is not their name. */
  output?: { kind: OwnKind | 'copies'; path: string };
}

export function rivalsOf({ identity, last }: Decision, outputs: Outputs, grounds: Grounds): Rival[] {
  const { places } = grounds.recorded;
  if (places.size === 0) return [];
  const isOther = (one?: Occupant): one is Occupant =>
    one?.key !== undefined && one.key !== identity.key && one.claim !== last?.claim;
  const isGone = ({ key }: Occupant) => !grounds.keys.has(key as StepKey);
  const namesake = identity.nameKey && places.get(identity.nameKey);
  const rivals: Rival[] =
    namesake && isOther(namesake) ? [{ occupant: namesake, isVersion: isGone(namesake) }] : [];
  for (const output of ownOutputsIn(outputs)) {
    const { kind, path } = output;
    const occupant = places.get(placeOf(grounds, path));
    if (!isOther(occupant) || (occupant.tag && occupant.tag === outputs.copies?.[path])) continue;
    // Two stages may well have one name for their logs.
    const isLog = kind === 'streams' || kind === 'targets';
    rivals.push({ occupant, isVersion: !isLog && isGone(occupant), output });
  }
  return rivals;
}

function ownOutputsIn({ copies = {}, ...outputs }: Outputs): NonNullable<Rival['output']>[] {
  const listed = OWN_KINDS.flatMap((kind) => outputs[kind]?.map((path) => ({ kind, path })) ?? []);
  return [...listed, ...Object.keys(copies).map((path) => ({ kind: 'copies' as const, path }))];
}

/** A job that was submitted earlier must not undo what a later request has made. */
export function hasLaterVersion(decision: Decision, grounds: Grounds): boolean {
  const { step, identity, last, changedInputs } = decision;
  const { isLaterRequest } = grounds.rules;
  if (!isLaterRequest) return false;
  const outputs = grounds.outputs.of(step);
  const laterRun = (id = '') => [grounds.recorded.runs.get(id)].find((run) => run && isLaterRequest(run));
  if (rivalsOf(decision, outputs, grounds).some(({ occupant }) => laterRun(occupant.run))) return true;
  const run = laterRun(last?.run);
  if (!last || !run) return false;
  const own = pathsIn(outputs);
  const isApart =
    run.variant !== grounds.variant &&
    own.length > 0 &&
    !pathsIn(last.outputs).some((path) => own.includes(path));
  return (
    !isApart &&
    (last.fingerprint !== identity.fingerprint || changedInputs.some((name) => name.startsWith('$')))
  );
}

/** `hasChanged` says whether the step's own newest attempt, `decision.last`, was of another version. */
export function pastOf(decision: Decision, hasChanged: boolean, outputs: Outputs, grounds: Grounds): Past {
  const { last } = decision;
  const versions = new Set<NewestAttempt>();
  const taken: Outputs = {};
  for (const { occupant, isVersion, output } of rivalsOf(decision, outputs, grounds)) {
    const attempt =
      isVersion && occupant.at > (last?.launchedAt ?? 0) && grounds.recorded.attemptOf(occupant);
    if (attempt) versions.add(attempt);
    if (output?.kind === 'copies') taken.copies = { ...taken.copies, [output.path]: '' };
    else if (output) taken[output.kind] = [...(taken[output.kind] ?? []), output.path];
  }
  if (last && !hasChanged && versions.size === 0) return { same: last, replaced: [], taken };
  if (last) versions.add(last);
  return { replaced: [...versions].map((attempt) => withOutputsToClean(attempt, outputs, grounds)), taken };
}

function withOutputsToClean(attempt: NewestAttempt, present: Outputs, grounds: Grounds): EarlierAttempt {
  const { outputs = {}, claim } = attempt;
  const run = grounds.recorded.runs.get(attempt.run);
  const isElsewhere = run?.cwd !== undefined && placeOf(run, '') !== placeOf(grounds, '');
  // One file run as several variants, or twice with no --resume, may mean to keep its results side by side.
  const isVariant = !grounds.rules.resume || run?.variant !== grounds.variant;
  if (isElsewhere || (isVariant && !meets(outputs, present))) return { ...attempt, outputs: undefined };
  const isStillIts = (path: string) => {
    const occupant = grounds.recorded.places.get(placeOf(grounds, path));
    return !occupant || occupant.claim === claim || occupant.run === attempt.run;
  };
  const its = (paths?: string[]) => paths?.map((path) => pathIn(undefined, path)).filter(isStillIts);
  const copies = Object.entries(outputs.copies ?? {}).filter(([path]) => isStillIts(path));
  const lists = Object.fromEntries(OWN_KINDS.map((kind) => [kind, its(outputs[kind])]));
  return { ...attempt, outputs: { ...outputs, ...lists, copies: Object.fromEntries(copies) } };
}

/** Whether two attempts have their folder, or any output but `-o` and `-e`, in common. */
function meets(a: Outputs, b: Outputs): boolean {
  const paths = new Set(pathsIn({ ...a, streams: undefined }));
  return (a.folder !== undefined && a.folder === b.folder) || pathsIn(b).some((path) => paths.has(path));
}
