import { handOver } from '../standin/hand-over.ts';
import { plainSrun } from '../standin/real-srun.ts';

export function srunCommand(words: string[]): Promise<number> {
  return handOver(plainSrun(process.env), words);
}
