import { digest, digestOfText } from '../base/digest.ts';
import { oncePerObject } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { placeOf } from '../campaign/attempts.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Decisions } from '../campaign/decisions.ts';
import { pathsIn } from '../files/outputs.ts';
import { inDependencyOrder } from '../request/dependencies.ts';

const KEY_PART = 10;

/** What the IDs of all forms of a step begin with. */
export function keyPartOf(keyOrId: string): string {
  return keyOrId.slice(0, KEY_PART);
}

/**
 * The ID of each step, by index. Runs have a step in common if it has one form in both: the same command and
 * variables, the same `--rerun`, the same files for its output, and the same forms of the steps before it.
 */
export function shareIdsOf({ all, grounds }: Decisions): string[] {
  const ids = new Array<string>(all.length);
  const before = oncePerObject((after: number[]) => digest(after.map((index) => ids[index]).sort()));
  const namesItself = (text?: string) => text !== undefined && OutputPattern.written(text).has('x');
  for (const step of inDependencyOrder(all.map((decision) => decision.step))) {
    const { identity, rerunIn } = all[step.index] as Decision;
    const { readsEnv, variables } = grounds.inputs.variablesOf(step);
    const name = namesItself(step.options.output) || namesItself(step.options.error) ? step.name : undefined;
    const more = [readsEnv, variables, rerunIn, name, step.after.length > 0 ? before(step.after) : undefined];
    const form = more.some(Boolean) ? digest([identity.fingerprint, more]) : identity.fingerprint;
    ids[step.index] = keyPartOf(identity.key) + form.slice(0, 6);
  }
  return ids;
}

/** The names and files that a step takes up, as the log has them. Two forms with one in common must not run at once. */
export function placesOf({ step, identity }: Decision, { grounds }: Decisions): string {
  const outputs = grounds.outputs.of(step);
  const { copies, ...others } = outputs;
  const paths = [
    ...pathsIn(others),
    ...Object.keys(copies ?? {})
      .filter((path) => !grounds.outputs.isOthers(path, step))
      .slice(0, 1),
  ];
  if (paths.length === 0 && !identity.nameKey && !outputs.folder) return '';
  // One file may be run as several variants at once, if each has outputs of its own.
  const variant = paths.length > 0 || outputs.folder ? (grounds.variant ?? '') : '';
  const names = [identity.key, ...(identity.nameKey ? [identity.nameKey] : [])];
  const inFolder = outputs.folder ? names.map((name) => name + outputs.folder) : [];
  const hashed = [...paths.map((path) => placeOf(grounds, path)), ...inFolder].map((place) =>
    digestOfText(place),
  );
  return [...names.map((name) => (variant ? digestOfText(name + variant) : name)), ...hashed]
    .map(keyPartOf)
    .join(' ');
}

export function placesIn(id: string, places: string): string[] {
  return places ? places.split(' ') : [keyPartOf(id)];
}
