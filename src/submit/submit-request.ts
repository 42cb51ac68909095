import type { Request } from '../request/request.ts';
import type { SbatchOption, SbatchValues } from '../slurm/sbatch-options.ts';

import type { Target } from './target.ts';

export interface SubmitRequest {
  jobs?: number;
  'dry-run'?: boolean;
  runtime?: string;
  /** As typed, and as sbatch will take them together with its variables. */
  sbatchOptions: SbatchOption[];
  given: SbatchValues;
  target: Target;
  /** Where sbatch is called. The current folder is the jobs' own. */
  submittedFrom: string;
  /** The arguments of `costep run`, as typed, and what they mean. */
  runWords: string[];
  request: Request;
  /** What they mean by now, since their files may have been edited. */
  readAgain: () => Promise<Request>;
}
