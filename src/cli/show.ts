import { Refusal } from '../base/errors.ts';
import { print, printJson } from '../base/output.ts';
import { say } from '../base/voice.ts';
import { ownRuns } from '../control/search.ts';
import { readStepDetail } from '../control/step-detail.ts';
import { detailJson } from '../report/show/json.ts';
import { detailLines } from '../report/show/text.ts';
import type { Invocation } from './invocation.ts';

export async function showCommand({ argument: name, options }: Invocation<'show'>): Promise<number> {
  if (name === undefined)
    throw new Refusal('there is no step to show. Give its name, as costep report shows it.');
  const detail = await readStepDetail(name, await ownRuns(options), Boolean(options.stacks));
  if (options.json) printJson(detailJson(detail));
  else print(detailLines(detail));
  if (options.stacks && !detail.live) say(`${detail.step.name} is not running, so it has no stacks`);
  return 0;
}
