import { runMpirunLine } from '../run/mpirun-step.ts';
import type { MpirunName } from '../standin/real-tool.ts';

/** Its words are mpirun's, so costep's own parser never sees them. `name` is the real program's. */
export function mpirunCommand(words: string[], name: MpirunName = 'mpirun'): Promise<number> {
  return runMpirunLine(name, words);
}
