import type { Member } from './entries.ts';

/** The steps that a run waits for, with the member that has each. A step with none is too large for this job. */
export type AwaitedSteps = { name: string; holder?: Member }[];

/** What a run that shares steps has to tell its user. */
export type ShareNotice =
  | { kind: 'company'; others: Member[] }
  | { kind: 'too-large'; names: string[] }
  | { kind: 'takeover'; member: Member; names: string[] }
  | { kind: 'cannot-ask'; fault: string }
  /** A later run has these steps in another form. */
  | { kind: 'superseded'; member: Member; names: string[] }
  /** An earlier run has another form of these steps under way. */
  | { kind: 'blocked'; member: Member; names: string[] }
  /** `unknown` are the members of which Slurm cannot say whether they are alive. */
  | {
      kind: 'idle';
      awaited: AwaitedSteps;
      seconds: number;
      unknown: Member[];
      folder: string;
      maxIdle?: number;
    }
  | { kind: 'leaving'; awaited: AwaitedSteps; seconds: number };
