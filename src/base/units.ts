import { Refusal } from './errors.ts';
import { shown } from './words.ts';

const SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };
const MEBIBYTES: Record<string, number> = { K: 1 / 1024, M: 1, G: 1024, T: 1024 ** 2, P: 1024 ** 3 };

/** Seconds, from "90s", "1h30m", or Slurm's "[days-][hours:]minutes:seconds". */
export function parseTime(text: string): number {
  const seconds = text === '0' ? 0 : (withUnits(text) ?? parseClock(text));
  if (seconds !== undefined) return seconds;
  const repair = /^[\d.]+$/.test(text)
    ? `needs a unit: write ${text}s or ${text}m`
    : 'is not a time such as 90s, 10m or 1:30:00';
  throw new Refusal(`${shown(text)} ${repair}.`);
}

/** As `parseTime`, and a bare number is minutes, as in srun. No limit is 0. */
export function parseTimeLimit(text: string): number {
  if (/^(unlimited|infinite|-1)$/i.test(text)) return 0;
  return /^\d+$/.test(text) ? Number(text) * 60 : parseTime(text);
}

export function parseClock(text: string): number | undefined {
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const [a = 0, b, c] = clock.split(':').map(Number);
  if (days !== undefined || c !== undefined)
    return Number(days ?? 0) * 86_400 + a * 3600 + (b ?? 0) * 60 + (c ?? 0);
  return b === undefined ? undefined : a * 60 + b;
}

/** MiB, from "8G", "1.5GiB" or a bare number of MiB. */
export function readSize(text: string): number | undefined {
  const [, amount, unit = 'M'] = /^(\d+(?:\.\d+)?) ?(?:([KMGTP])(?:i?B)?)?$/i.exec(text) ?? [];
  return amount === undefined ? undefined : Math.ceil(Number(amount) * (MEBIBYTES[unit.toUpperCase()] ?? 1));
}

export function parseSize(text: string): number {
  const mebibytes = readSize(text);
  if (mebibytes === undefined) throw new Refusal(`${shown(text)} is not a size such as 500M or 8G.`);
  return mebibytes;
}

/** Records and JSON give times to the millisecond. */
export function toThousandths(value: number): number {
  return Math.round(value * 1000) / 1000;
}

function withUnits(text: string): number | undefined {
  if (!/^(?:(?:\d+(?:\.\d+)?|\.\d+)(?:ms|[smhd]))+$/.test(text)) return undefined;
  let seconds = 0;
  for (const [, amount, unit = 's'] of text.matchAll(/([\d.]+)(ms|[smhd])/g)) {
    seconds += Number(amount) * (SECONDS[unit] ?? 1);
  }
  return seconds;
}
