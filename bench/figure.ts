/** One row of the results. */
export interface Figure {
  work: string;
  costep: string;
  baseline: string;
  result: string;
  goal?: { target: string; isMet: boolean };
}

export function tableRow({ work, costep, baseline, result, goal }: Figure): string {
  const target = goal ? `${goal.target}: ${goal.isMet ? 'met' : '**missed**'}` : '';
  return `| ${[work, costep, baseline, result, target].join(' | ')} |`;
}

export function time(seconds: number): string {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(2)} s`;
}

export function times(ratio: number): string {
  return `${ratio.toFixed(ratio < 10 ? 2 : 1)}×`;
}

export function megabytes(bytes: number): string {
  return `${Math.round(bytes / 1e6)} MB`;
}
