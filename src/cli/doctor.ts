import { EXIT } from '../base/errors.ts';
import { print, printJson } from '../base/output.ts';
import { examine } from '../doctor/examine.ts';
import { doctorJson, doctorLines } from '../doctor/report.ts';
import { screenOf } from '../report/layout.ts';
import type { Invocation } from './invocation.ts';

export async function doctorCommand({ options }: Invocation<'doctor'>): Promise<number> {
  const { local, json } = options;
  const examination = await examine(local);
  if (typeof examination === 'number') return examination;
  if (json) printJson(doctorJson(examination));
  else print(doctorLines(examination, screenOf(process.stdout)));
  return examination.canOverlap ? 0 : EXIT.notHeld;
}
