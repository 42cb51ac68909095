import type { StepOptions } from './options/table.ts';
import type { TemplateCopy } from './templates/source.ts';

/** One step that the user asked for. */
export interface StepRequest {
  index: number;
  name: string;
  /** The name of the written step that it came from: `sim` for `sim-S1` and `sim-S2`. An srun line has none. */
  written?: string;
  /** The user chose the name, so it identifies the step from one run to the next. */
  named: boolean;
  /** A table's row is known by what it does and by this, its `-J`, since other rows can change its name. */
  knownAs?: string;
  command: string[];
  options: StepOptions;
  /**
   * The indexes of the steps that must end first, and succeed unless they are in `afterAny`. Steps that wait for
   * the same steps share both lists, so walk them with `oncePerObject`, and never change them.
   */
  after: number[];
  /** Those of `after` that may fail. */
  afterAny?: number[];
  /** The services and setup steps that must be up while it runs. None of them is in `after`. */
  uses?: readonly number[];
  /** Its swept values, the `--set` values that it uses, and all the columns of its table row, by name. */
  values?: Record<string, string>;
  /** What `--template` copies into its folder as it starts. */
  templates?: TemplateCopy[];
  /** Changes whenever the text of its filled templates does. */
  templateDigest?: () => string;
}
