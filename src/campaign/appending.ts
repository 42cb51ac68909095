import { resolve } from 'node:path';
import type { StepRequest } from '../request/template.ts';

/** The output files that hold work which a resumed run must not lose. */
export class KeptOutput {
  private readonly files = new Set<string>();

  keep(step: StepRequest): void {
    for (const file of filesOf(step)) this.files.add(file);
  }

  /** The step, set to append if it writes to one of them. An explicit `--open-mode` wins. */
  protecting<T extends StepRequest>(step: T): T {
    const appends = !step.options['open-mode'] && filesOf(step).some((file) => this.files.has(file));
    return appends ? { ...step, options: { ...step.options, 'open-mode': 'append' } } : step;
  }
}

/** Other fields than the name stay unfilled: a requeued job has its old ID again, and counts its steps anew. */
function filesOf({ name, options: { output, error, chdir } }: StepRequest): string[] {
  if (output === undefined && error === undefined) return [];
  const named = (pattern: string) =>
    pattern.replace(/%\d{0,2}(.)/g, (field, letter) => (letter === 'x' ? name : field));
  return [output, error].flatMap((pattern) =>
    pattern === undefined ? [] : resolve(chdir ?? '.', named(pattern)),
  );
}
