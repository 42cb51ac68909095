import { resolve } from 'node:path';
import type { StepRequest } from '../request/step-request.ts';
import type { NewestAttempt } from './attempts.ts';

type Writer = Pick<StepRequest, 'name' | 'options'>;

/** The output files that hold work which a resumed run must not lose. */
export class KeptOutput {
  private readonly files = new Set<string>();

  /** The step may have had another name then, as a line of a list has when one is put before it. */
  keep(step: Writer | undefined, { name, outputs, output }: NewestAttempt): void {
    const recorded = outputs ?? output;
    if (recorded) this.files.add(recorded);
    if (step) for (const file of filesOf(name, step)) this.files.add(file);
  }

  /** For runs that go on at once: a file that several steps write may hold another run's output. */
  keepShared(steps: readonly Writer[]): void {
    const seen = new Set<string>();
    for (const step of steps)
      for (const file of new Set(filesOf(step.name, step))) {
        if (seen.has(file)) this.files.add(file);
        seen.add(file);
      }
  }

  /** Whether the step writes to such a file. An explicit `--open-mode` wins. */
  mustAppend(step: Writer): boolean {
    return !step.options['open-mode'] && filesOf(step.name, step).some((file) => this.files.has(file));
  }
}

/** Other fields than the name stay unfilled: a requeued job has its old ID again, and counts its steps anew. */
function filesOf(name: string, { options: { output, error, chdir } }: Writer): string[] {
  if (output === undefined && error === undefined) return [];
  const named = (pattern: string) =>
    pattern.replace(/%\d{0,2}(.)/g, (field, letter) => (letter === 'x' ? name : field));
  return [output, error].flatMap((pattern) =>
    pattern === undefined ? [] : resolve(chdir ?? '.', named(pattern)),
  );
}
