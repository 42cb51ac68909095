import type { Facts } from '../base/output-pattern.ts';
import type { Step } from '../placement/step.ts';
import { lastLinesOfFile, lastWithError, type Stream, Tail } from '../process/tail.ts';
import { handsOn } from '../request/options/srun.ts';
import type { OutputFiles } from './launcher.ts';

/** The boxes in which Open MPI's and MPICH's mpirun explain that a rank has failed. */
const MPIRUN_BOILERPLATE = /^-{74}\n.*?^-{74}\n|^={83}\n= {3}BAD TERMINATION.*/gms;
/** In a wide step, a line that comes this often is routine even if not every rank has repeated it. */
const ROUTINE_REPEATS = 16;

/** Finds what to quote of a step that failed: where one rank of several did, that rank's own last lines. */
export class LastLines {
  /** Where each rank's output comes apart. */
  private readonly byRank = new Map<number, Tail>();
  /** The merged output, as it was when each rank failed. */
  private readonly atFailure = new Map<number, Tail>();

  constructor(
    private readonly step: Pick<Step, 'options' | 'shape'>,
    private readonly merged: Tail,
    private readonly outputs: OutputFiles,
  ) {}

  hear(rank: number, bytes: Buffer, stream: Stream): void {
    const tail = this.byRank.get(rank) ?? new Tail();
    this.byRank.set(rank, tail);
    tail.push(bytes, stream);
  }

  /** What follows in the merged output is the other ranks' answer to being stopped, or the launcher's. */
  noteFailure(rank: number): void {
    if (!this.atFailure.has(rank)) this.atFailure.set(rank, this.merged.copy());
  }

  /** `rank` is the one that is blamed, if any is. `facts` name its files, or else those of rank 0. */
  ofFailure(rank: number | undefined, facts: Facts): string[] {
    const { out, err } = this.outputs;
    const [inErr = [], inOut = []] = [err, out].map((file) =>
      file?.perRank ? lastLinesOfFile(file.path(facts)) : [],
    );
    return firstWithLines(inErr, lastWithError(this.carried(rank)), inOut);
  }

  private carried(rank: number | undefined): string[] {
    const { options, shape } = this.step;
    if (rank !== undefined && this.byRank.size > 0) return this.byRank.get(rank)?.allLines() ?? [];
    const omitted = options.launcher === 'mpirun' ? MPIRUN_BOILERPLATE : undefined;
    const whole = this.merged.allLines(omitted);
    if (rank === undefined) return firstWithLines(whole, this.merged.allLines());
    const early = firstWithLines(this.atFailure.get(rank)?.allLines(omitted) ?? [], whole);
    if (!handsOn(options['launcher-arg'] ?? [], 'label'))
      return firstWithLines(withoutRoutine(early, shape.ranks), early);
    const own = (lines: string[]) => lines.filter((line) => line.trimStart().startsWith(`${rank}: `));
    return firstWithLines(own(whole), own(early));
  }
}

/**
 * srun and mpirun merge the ranks' output, and their labels would alter it. But what the living ranks write
 * meanwhile is progress, which repeats with other numbers, while each rank gives an error once.
 */
function withoutRoutine(lines: string[], ranks: number): string[] {
  const formOf = (line: string) => line.replace(/[^\p{L}]+/gu, '');
  const counts = new Map<string, number>();
  for (const form of lines.map(formOf)) counts.set(form, (counts.get(form) ?? 0) + 1);
  return lines.filter((line) => (counts.get(formOf(line)) ?? 0) <= Math.min(ranks, ROUTINE_REPEATS));
}

function firstWithLines(...candidates: string[][]): string[] {
  return candidates.find((lines) => lines.length > 0) ?? [];
}
