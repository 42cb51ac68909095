// What a run changes of attempts that stand, without running them again.
import { resolve } from 'node:path';
import { expandHosts } from '../base/hostlist.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { pathIn } from '../files/paths.ts';
import type { Rename } from '../files/renames.ts';
import type { Amendment, Inputs, StepIdentity, StepKey } from '../record/entries.ts';
import { isSuccess } from '../record/outcomes.ts';
import type { StepRequest } from '../request/step-request.ts';
import { type NewestAttempt, placeOf } from './attempts.ts';
import { changedInputsOf, type Grounds } from './decide.ts';

export class Amender {
  /** By key. */
  private readonly pending = new Map<StepKey, Amendment>();
  private renames: Rename[] = [];

  constructor(private readonly grounds: Grounds) {}

  /** What has yet to be recorded, and the files that must be renamed first. */
  take(): { amendments: Amendment[]; renames: Rename[] } {
    const taken = { amendments: [...this.pending.values()], renames: this.renames };
    this.pending.clear();
    this.renames = [];
    return taken;
  }

  /** For `--keep`: takes the step's inputs and templates, as they are now, for those of its newest attempt. */
  keep(step: StepRequest, identity: StepIdentity): void {
    const [last, formerKey] = this.newestVersionOf(step, identity);
    if (!last) return;
    const isSame = last.fingerprint === identity.fingerprint;
    if (!isSame && (!identity.untemplated || last.untemplated !== identity.untemplated)) return;
    if (isSame && changedInputsOf(step, last, this.grounds).length === 0) return;
    const { programs, files } = last.inputs ?? {};
    const inputs = this.grounds.inputs.noteWithHashes(step, (path) =>
      Boolean(programs?.[path] || files?.[path]),
    );
    this.amend(identity, last, { inputs, formerKey });
  }

  /** For a step that is done. */
  update(step: StepRequest, identity: StepIdentity, last: NewestAttempt): void {
    const inputs = last.inputs?.isPartial
      ? this.adopted(step, last)
      : this.grounds.inputs.restamped(step, last.inputs);
    const streams = last.name === step.name ? undefined : this.renamed(step, last);
    if (!last.claim || (!inputs && !streams)) return;
    const moved = streams && { name: step.name, outputs: { ...last.outputs, streams } };
    this.amend(identity, last, { inputs: inputs ?? last.inputs, ...moved });
  }

  /** Its key changes with its templates, unless it has a name in a step file. */
  private newestVersionOf(step: StepRequest, identity: StepIdentity): [NewestAttempt?, StepKey?] {
    const { recorded, outputs } = this.grounds;
    const { last } = recorded.of(identity);
    if (last || !step.templates) return [last];
    const copies = Object.keys(outputs.statedBy(step).copies ?? {}).map((path) =>
      placeOf(this.grounds, path),
    );
    const occupant = [identity.nameKey ?? '', ...copies]
      .flatMap((place) => recorded.places.get(place) ?? [])
      .find((one) => recorded.attemptOf(one)?.untemplated === identity.untemplated);
    return occupant ? [recorded.attemptOf(occupant), occupant.key] : [];
  }

  /** Where the record does not say what the command named, the files that were there before the attempt count from now on. */
  private adopted(step: StepRequest, last: NewestAttempt): Inputs | undefined {
    const { stamps } = this.grounds.inputs;
    const isOlder = (path: string) => (stamps.stat(path)?.mtimeMs ?? Infinity) / 1000 < last.launchedAt;
    const inputs = isSuccess(last.outcome) ? this.grounds.inputs.noteWithHashes(step, isOlder) : {};
    return inputs.programs || inputs.files || inputs.variables ? inputs : undefined;
  }

  /** The patterns of `-o` and `-e` under the step's new name, where its files must move there. */
  private renamed(step: StepRequest, { name, outputs, ranks, nodes }: NewestAttempt): string[] | undefined {
    const [former = [], present = []] = [name, step.name].map((one) =>
      this.grounds.outputs.streamsOf(step, one),
    );
    const count = this.renames.length;
    const streams = outputs?.streams?.map((from) => {
      const to = present[former.indexOf(pathIn(undefined, from))];
      if (!to || former.includes(to)) return from;
      const [sources = [], targets = []] = [from, to].map((text) =>
        new OutputPattern(text).paths(ranks, expandHosts(nodes)),
      );
      for (const [at, source] of sources.entries())
        this.renames.push([pathIn(undefined, source), targets[at] as string]);
      return from.startsWith('/') ? resolve(to) : to;
    });
    return this.renames.length > count ? streams : undefined;
  }

  private amend({ key, fingerprint }: StepIdentity, last: NewestAttempt, changes: Partial<Amendment>): void {
    const { steps } = this.grounds.recorded;
    const earlier = steps.get(key)?.amended;
    const { name, claim, inputs, outputs } = last;
    const { formerKey = changes.formerKey, moves = 0 } = earlier?.claim === claim ? earlier : {};
    const amendment: Amendment = { key, name, fingerprint, claim, inputs, outputs, ...changes, formerKey };
    amendment.moves = moves + Number('name' in changes) || undefined;
    this.pending.set(key, amendment);
    steps.set(key, {
      count: 0,
      ...steps.get(key),
      amended: { ...amendment, at: last.launchedAt },
    });
  }
}
