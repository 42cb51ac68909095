import { print, printJsonPieces } from '../base/output.ts';
import { screenOf } from '../report/layout.ts';
import { planJson, planLines } from '../report/plan.ts';
import { planOf } from '../run/plan.ts';
import { readArguments } from './arguments.ts';

export async function planCommand(words: string[]): Promise<number> {
  const parsed = await readArguments('plan', words);
  if (!parsed) return 0;
  const { json, verbose } = parsed.request.options;
  const view = await planOf(parsed);
  if (json) printJsonPieces(planJson(view));
  else print(planLines(view, screenOf(process.stdout), verbose));
  return 0;
}
