import { print, printJsonPieces } from '../base/output.ts';
import { screenOf } from '../report/layout.ts';
import { planJson, planLines } from '../report/plan.ts';
import type { ParsedArguments } from '../request/request.ts';
import { planOf } from '../run/plan.ts';

export async function planCommand(parsed: ParsedArguments): Promise<number> {
  const { json, verbose } = parsed.request.options;
  const view = await planOf(parsed);
  if (json) printJsonPieces(planJson(view));
  else print(planLines(view, screenOf(process.stdout), verbose));
  return 0;
}
