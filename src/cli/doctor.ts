import type { Invocation } from './parser.ts';
export async function doctorCommand(_: Invocation): Promise<number> {
  return 1;
}
