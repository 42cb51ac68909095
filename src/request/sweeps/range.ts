import { Refusal } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { number } from '../../base/words.ts';

const WHOLE = /^(-?\d{1,15})\.\.(-?\d{1,15})$/;
const STRIDED = /^(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)$/;

/** "1..8"; "008..012", which keeps its zeros; "100..400..50" or "0.1..0.5..0.1". Nothing for any other text. */
export function numberRange(text: string): string[] | undefined {
  const [, first, last, stride] = WHOLE.exec(text) ?? STRIDED.exec(text) ?? [];
  if (first === undefined || last === undefined) return undefined;
  const written = [first, last, stride ?? '1'];
  // Counting in whole units of the last decimal keeps 0.1 + 0.2 exact.
  const decimals = Math.max(...written.map((one) => one.split('.')[1]?.length ?? 0));
  const [from = 0n, to = 0n, step = 1n] = written.map((one) => inUnits(one, decimals));
  if (step <= 0n) throw new Refusal(`the stride of ${text} must be more than 0. Write FIRST..LAST..STRIDE.`);
  if (to < from)
    throw new Refusal(`${text} runs backwards. Write ${last}..${first}${stride ? `..${stride}` : ''}.`);
  const length = Number((to - from) / step) + 1;
  if (length > LIMITS.steps)
    throw new Refusal(`${text} is more than the limit of ${number(LIMITS.steps)} steps.`);
  const width = first.startsWith('0') ? first.replace(/\..*/, '').length : 1;
  return Array.from({ length }, (_, i) => asDecimal(from + BigInt(i) * step, decimals, width));
}

function inUnits(text: string, decimals: number): bigint {
  const [whole = '', fraction = ''] = text.split('.');
  return BigInt(whole + fraction.padEnd(decimals, '0'));
}

function asDecimal(units: bigint, decimals: number, width: number): string {
  if (units < 0n) return `-${asDecimal(-units, decimals, width)}`;
  const digits = String(units).padStart(width + decimals, '0');
  return decimals === 0 ? digits : `${digits.slice(0, -decimals)}.${digits.slice(-decimals)}`;
}
