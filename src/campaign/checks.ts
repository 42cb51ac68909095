// What a step that will run needs of the files that are there.
import { Refusal } from '../base/errors.ts';
import { shown } from '../base/words.ts';
import { refuseCopyOverOwnFile } from '../files/clashes.ts';
import type { StepInputs } from '../files/inputs.ts';
import type { RunOutputs } from '../files/outputs.ts';
import { pathIn } from '../files/paths.ts';
import { placeOf } from './attempts.ts';
import type { Decision } from './decide.ts';
import type { Viewpoint } from './rivals.ts';

/** For a step whose predecessors are done. Refuses a `--reads` file that nothing can write in time. */
export function checkReads(
  { step, last }: Decision,
  { inputs, outputs }: { inputs: StepInputs; outputs: RunOutputs },
): void {
  const copies = outputs.statedBy(step).copies ?? {};
  const missing = inputs
    .checkReads(step, last?.inputs)
    .find((path) => !copies[pathIn(step.options.chdir, path)]);
  if (missing === undefined || step.uses || (outputs.order.inTurn && step.index > 0)) return;
  const repair =
    step.after.length > 0
      ? 'Name the step that writes it in --rerun.'
      : 'Check the path, or put the step that writes it in "after".';
  throw new Refusal(`${step.name}: --reads ${shown(missing)}: there is no such file. ${repair}`);
}

/** Refuses a template's copy over a file that the user has made. */
export function checkCopies(
  { step, identity, action, last }: Decision,
  outputs: RunOutputs,
  view: Viewpoint,
  exists: (path: string) => boolean,
): void {
  if (!step.templates || action !== 'run') return;
  const { attempts } = view.recorded;
  const key = identity.nameKey && attempts.places.get(identity.nameKey)?.key;
  const former = last ?? (key && attempts.of({ key })?.last);
  // Not every record says which copies an attempt made.
  if (former?.inputs?.isPartial) return;
  const folder = former?.outputs?.folder;
  const isKnown = (path: string) =>
    attempts.places.has(placeOf(view, path)) || (folder && path.startsWith(`${folder}/`));
  const copies = Object.keys(outputs.statedBy(step).copies ?? {});
  refuseCopyOverOwnFile(
    step,
    copies.filter((path) => !isKnown(path)),
    exists,
  );
}
