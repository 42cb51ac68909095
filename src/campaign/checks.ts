// What a step that will run needs of the files that are there.

import { basename, resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { printable, shown } from '../base/words.ts';
import { pathIn } from '../files/paths.ts';
import { holdsCopy } from '../request/templates/copy.ts';
import { placeOf } from './attempts.ts';
import type { Decision, Grounds } from './decide.ts';

/** For a step whose predecessors are done. Refuses a `--reads` file that nothing can write in time. */
export function checkReads({ step, last }: Decision, { inputs, outputs }: Grounds): void {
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
  grounds: Grounds,
  exists: (path: string) => boolean,
): void {
  if (!step.templates || action !== 'run') return;
  const { recorded, outputs } = grounds;
  const key = identity.nameKey && recorded.places.get(identity.nameKey)?.key;
  const former = last ?? (key && recorded.of({ key }).last);
  // Not every record says which copies an attempt made.
  if (former?.inputs?.isPartial) return;
  const folder = former?.outputs?.folder;
  const isKnown = (path: string) =>
    recorded.places.has(placeOf(grounds, path)) || (folder && path.startsWith(`${folder}/`));
  const copies = Object.keys(outputs.statedBy(step).copies ?? {});
  const path = copies.find((one) => !isKnown(one) && exists(one) && !holdsCopy(step, resolve(one)));
  if (path === undefined) return;
  throw new Refusal(
    `${step.name}: --template would overwrite ${printable(path)}, which no recorded step has made. Move it away, or say --ignore ${quote(basename(path))} to overwrite it.`,
  );
}
