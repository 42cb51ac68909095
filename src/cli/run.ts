import { runRequest } from '../run/run.ts';
import { readArguments } from './arguments.ts';

export async function runCommand(words: string[]): Promise<number> {
  const parsed = await readArguments('run', words);
  return parsed ? runRequest(parsed) : 0;
}
