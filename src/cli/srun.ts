import { runSrunLine } from '../run/srun-step.ts';

/** Its words are srun's, so costep's own parser never sees them. */
export function srunCommand(words: string[]): Promise<number> {
  return runSrunLine(words);
}
