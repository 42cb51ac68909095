/** "1 GPU", "4 GPUs". */
export function count(n: number, noun: string, plural = `${noun}s`): string {
  return `${number(n)} ${n === 1 ? noun : plural}`;
}

/** Commas from five digits on. `toLocaleString` would load the locale data, which slows start-up. */
export function number(n: number): string {
  return n < 10_000 ? String(n) : String(n).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** "a, b and c", or "a, b, c and 7 more". */
export function listed(items: readonly string[], most = 4, conjunction = 'and'): string {
  const shown =
    items.length > most ? [...items.slice(0, most - 1), `${number(items.length - most + 1)} more`] : items;
  return shown.length < 2
    ? shown.join('')
    : `${shown.slice(0, -1).join(', ')} ${conjunction} ${shown.at(-1)}`;
}

let collator: Intl.Collator | undefined;

/** Sorts run9 before run10. The locale data is slow to load, so that waits for the first comparison. */
export function naturalOrder(a: string, b: string): number {
  collator ??= new Intl.Collator('en', { numeric: true });
  return collator.compare(a, b);
}

export function duration(seconds: number): string {
  if (seconds < 9.95) return `${Number(seconds.toFixed(seconds < 0.095 ? 2 : 1))}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  const pair = (large: string, small: number, unit: string) =>
    small ? `${large}${String(small).padStart(2, '0')}${unit}` : large;
  return minutes < 60
    ? pair(`${minutes}m`, whole % 60, 's')
    : pair(`${Math.floor(minutes / 60)}h`, minutes % 60, 'm');
}

/** As Slurm's options spell it: "8G", "1500M". */
export function size(mebibytes: number): string {
  return mebibytes > 0 && mebibytes % 1024 === 0 ? `${mebibytes / 1024}G` : `${Math.round(mebibytes)}M`;
}

/** 0.304 is "30%". */
export function percent(part: number): string {
  return `${Math.round(part * 100)}%`;
}

export function clipped(text: string, width: number): string {
  return text.length > width ? `${text.slice(0, width - 3)}...` : text;
}

/** Users' text on one line, with nothing in it that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, ' ');
}

/** A value as an error message shows it. */
export function shown(value: string): string {
  return JSON.stringify(clipped(value, 80));
}

/** How the user can give a setting. A line of the shim has no flags of costep's. */
export type Settings = 'flags' | 'variables';

/** "--on-stall kill", or "COSTEP_ON_STALL=kill". */
export function spelled(name: string, settings: Settings, value?: string): string {
  const [word, joint] =
    settings === 'flags' ? [`--${name}`, ' '] : [`COSTEP_${name.toUpperCase().replaceAll('-', '_')}`, '='];
  return value === undefined ? word : word + joint + value;
}
