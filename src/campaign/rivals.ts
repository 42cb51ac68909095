// The attempts of other steps, and of a step's other versions, that have had its name or its files.

import { digestOfText } from '../base/digest.ts';
import type { Past } from '../files/attempt.ts';
import type { EarlierAttempt } from '../files/cleaning.ts';
import { OWN_KINDS, type OwnKind, pathsIn } from '../files/outputs.ts';
import { pathIn } from '../files/paths.ts';
import type { Outputs, StepKey } from '../record/entries.ts';
import type { Request } from '../request/request.ts';
import { type NewestAttempt, type Occupant, placeOf } from './attempts.ts';
import type { Decision } from './decide.ts';
import type { Recorded, RunFacts } from './state.ts';

/** This run, as it compares itself with earlier ones. */
export interface Viewpoint extends Pick<RunFacts, 'cwd' | 'firstCwd' | 'variant'> {
  recorded: Recorded;
  resumes: boolean;
  /** Whether one of its own steps has this key. */
  hasStep(key: StepKey): boolean;
}

export interface Rival {
  occupant: Occupant;
  /** It is a former version of the step, and not only a step that wrote the same file. */
  isVersion: boolean;
  /** The output that they have in common, if it is not their name. */
  output?: { kind: OwnKind | 'copies'; path: string };
}

/** With these on the command line, one file may be run several times side by side. */
const VARYING_FLAGS = new Set(['chdir', 'env', 'table', 'output', 'writes']);

export function variantOf({ options, flags = [] }: Request): string | undefined {
  const varying = flags.filter(({ name }) => VARYING_FLAGS.has(name)).map(({ name, text }) => [name, text]);
  const text = JSON.stringify([options.set, varying]);
  // A path that the shell made from $PWD moves with the campaign.
  return options.set || varying.length > 0 ? digestOfText(text.replaceAll(process.cwd(), '.')) : undefined;
}

export function rivalsOf({ identity, last }: Decision, outputs: Outputs, view: Viewpoint): Rival[] {
  const { places } = view.recorded.attempts;
  if (places.size === 0) return [];
  const isOther = (one?: Occupant): one is Occupant =>
    one?.key !== undefined && one.key !== identity.key && one.claim !== last?.claim;
  const isGone = ({ key }: Occupant) => !view.hasStep(key as StepKey);
  const namesake = identity.nameKey && places.get(identity.nameKey);
  const rivals: Rival[] =
    namesake && isOther(namesake) ? [{ occupant: namesake, isVersion: isGone(namesake) }] : [];
  for (const output of ownOutputsIn(outputs)) {
    const { kind, path } = output;
    const occupant = places.get(placeOf(view, path));
    if (!isOther(occupant) || (occupant.tag && occupant.tag === outputs.copies?.[path])) continue;
    // Two stages may well have one name for their logs.
    const isLog = kind === 'streams' || kind === 'targets';
    rivals.push({ occupant, isVersion: !isLog && isGone(occupant), output });
  }
  return rivals;
}

function ownOutputsIn({ copies = {}, ...outputs }: Outputs): { kind: OwnKind | 'copies'; path: string }[] {
  const paths = { ...outputs, copies: Object.keys(copies) };
  return [...OWN_KINDS, 'copies' as const].flatMap(
    (kind) => paths[kind]?.map((path) => ({ kind, path })) ?? [],
  );
}

/** A job that was submitted earlier must not undo what a later request has made. */
export function hasLaterVersion(
  decision: Decision,
  outputs: Outputs,
  view: Viewpoint,
  isLater: (run: RunFacts) => boolean,
): boolean {
  const { identity, last, changedInputs } = decision;
  const laterRun = (id = '') => [view.recorded.runOf(id)].find((run) => run && isLater(run));
  if (rivalsOf(decision, outputs, view).some(({ occupant }) => laterRun(occupant.run))) return true;
  const run = laterRun(last?.run);
  if (!last || !run) return false;
  const own = pathsIn(outputs);
  const isApart =
    run.variant !== view.variant &&
    own.length > 0 &&
    !pathsIn(last.outputs).some((path) => own.includes(path));
  return (
    !isApart &&
    (last.fingerprint !== identity.fingerprint || changedInputs.some((name) => name.startsWith('$')))
  );
}

/** The attempt that an occupant stands for, unless its step has run again since. */
export function attemptOf({ key, claim }: Occupant, { attempts }: Recorded): NewestAttempt | undefined {
  const last = key && attempts.of({ key })?.last;
  return last && last.claim === claim ? last : undefined;
}

/** `hasChanged` says whether the step's own newest attempt, `decision.last`, was of another version. */
export function pastOf(decision: Decision, hasChanged: boolean, outputs: Outputs, view: Viewpoint): Past {
  const { last } = decision;
  const versions = new Set<NewestAttempt>();
  const taken: Outputs = {};
  for (const { occupant, isVersion, output } of rivalsOf(decision, outputs, view)) {
    const attempt = isVersion && occupant.at > (last?.launchedAt ?? 0) && attemptOf(occupant, view.recorded);
    if (attempt) versions.add(attempt);
    if (output?.kind === 'copies') taken.copies = { ...taken.copies, [output.path]: '' };
    else if (output) taken[output.kind] = [...(taken[output.kind] ?? []), output.path];
  }
  if (last && !hasChanged && versions.size === 0) return { same: last, replaced: [], taken };
  if (last) versions.add(last);
  return { replaced: [...versions].map((attempt) => withOutputsToClean(attempt, outputs, view)), taken };
}

function withOutputsToClean(attempt: NewestAttempt, present: Outputs, view: Viewpoint): EarlierAttempt {
  const { outputs = {}, claim } = attempt;
  const run: Partial<RunFacts> = view.recorded.runOf(attempt.run) ?? {};
  const isElsewhere = run.cwd !== undefined && placeOf(run, '') !== placeOf(view, '');
  // One file run as several variants, or twice with no --resume, may mean to keep its results side by side.
  const isVariant = !view.resumes || run.variant !== view.variant;
  if (isElsewhere || (isVariant && !meets(outputs, present))) return { ...attempt, outputs: undefined };
  const isStillIts = (path: string) => {
    const occupant = view.recorded.attempts.places.get(placeOf(view, path));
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
