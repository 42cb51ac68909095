import { digest } from '../base/digest.ts';
import { remembered } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import type { Inputs } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { isIgnored, variablesOf } from './mentions.ts';

/** These differ from job to job, or are set for the rank by its launcher. */
const OF_THE_JOB =
  /^((SLURMD?|SRUN|SBATCH|COSTEP|OMPI|PMIX?|XDG|SSH)_.*|TMP(DIR)?|TEMP|HOSTNAME|(OLD)?PWD|SHLVL|_|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$/;

const MADE_BY_MKTEMP = '/tmp\\.[a-z\\d]{10}$';

/** The variables that steps inherit. The records hold only their hashes. */
export class Variables {
  private readonly hashes = new Map<string, string>();
  private readonly jobsOwnValue: RegExp;

  /** `submittedWith` are the names that the login node had, in a job of `costep submit`. */
  constructor(
    private readonly env: Environment,
    jobIds: string[],
    private readonly submittedWith?: ReadonlySet<string>,
  ) {
    // A short ID may be in a value by chance, and a bare number is more likely a parameter.
    const forms = jobIds.map((id) =>
      id.length > 3 ? `D${id}(?!d)` : `([/_-]|[a-z].|job|slurm)${id}(?![a-zd])`,
    );
    this.jobsOwnValue = new RegExp([...forms, MADE_BY_MKTEMP].join('|'), 'i');
  }

  /** Those that a step states or names, as they are now. What it sets for itself is part of its fingerprint. */
  of(step: StepRequest): Pick<Inputs, 'readsEnv' | 'variables'> {
    const { env: own, 'reads-env': stated } = step.options;
    const hashed = (names: string[], hashOf: (name: string) => string) => {
      const inherited = names.filter((name) => !own?.some(([set]) => set === name));
      return inherited.length > 0
        ? Object.fromEntries(inherited.map((name) => [name, hashOf(name)]))
        : undefined;
    };
    const found = variablesOf(step).filter((name) => !this.isJobsOwn(name) && !isIgnored(step, name));
    return {
      readsEnv: stated && hashed(stated, (name) => this.hashOf(name)),
      variables: hashed(found, (name) => (this.submittedWith?.has(name) === false ? '' : this.hashOf(name))),
    };
  }

  private isJobsOwn(name: string): boolean {
    return OF_THE_JOB.test(name) || this.jobsOwnValue.test(this.env[name] ?? '');
  }

  /** Empty for one that is not set. */
  private hashOf(name: string): string {
    const value = this.env[name];
    return remembered(this.hashes, name, () => (value === undefined ? '' : digest([name, value])));
  }
}
