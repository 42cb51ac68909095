import { Refusal } from './errors.ts';
import { LIMITS } from './limits.ts';
import { sum } from './lists.ts';
import { number, shown } from './words.ts';

interface Span {
  low: bigint;
  length: number;
  /** The low bound's digits set the padding: `n[08-10]`, `n[8-10]`. */
  width: number;
}

/** Text, or one bracket group. */
type Part = string | Span[];

/** Expands a Slurm host list, keeping its order and its repeats. */
export function expandHosts(list: string): string[] {
  const refuse = (reason: string) => new Refusal(`the host list ${shown(list)} ${reason}`);
  const terms = parseTerms(list, refuse);
  const product = (term: Part[]) =>
    term.reduce((n, part) => (typeof part === 'string' ? n : n * sum(part, (span) => span.length)), 1);
  if (terms.length === 0) throw refuse('names no host. Write it like n[01-04],gpu1.');
  if (sum(terms, product) > LIMITS.hosts)
    throw refuse(`names more than the limit of ${number(LIMITS.hosts)} hosts.`);
  return terms.flatMap(expandTerm);
}

/** Folds neighbouring names into ranges. Expanding the result gives the same names in the same order. */
export function foldHosts(hosts: Iterable<string>): string {
  const groups: { prefix: string; runs: { low: string; high: string }[] }[] = [];
  for (const host of hosts) {
    const [, prefix = host, digits = ''] = /^(.*?)(\d{1,15})$/.exec(host) ?? [];
    const group = groups.at(-1);
    const run = group?.runs.at(-1);
    if (!digits || !group || !run || group.prefix !== prefix) {
      groups.push({ prefix, runs: digits ? [{ low: digits, high: digits }] : [] });
    } else if (String(Number(run.high) + 1).padStart(run.low.length, '0') === digits) run.high = digits;
    else group.runs.push({ low: digits, high: digits });
  }
  return groups
    .map(({ prefix, runs }) => {
      const inner = runs.map(({ low, high }) => (low === high ? low : `${low}-${high}`)).join(',');
      return /[,-]/.test(inner) ? `${prefix}[${inner}]` : prefix + inner;
    })
    .join(',');
}

function parseTerms(list: string, refuse: (reason: string) => Refusal): Part[][] {
  const terms: Part[][] = [];
  let term: Part[] | undefined;
  let length = 0;
  for (const [token, gap, inner] of list.matchAll(/([\s,]+)|\[([^[\]]*)\]|[^\s,[\]]+|./g)) {
    if (gap) {
      [term, length] = [undefined, 0];
      continue;
    }
    const part = inner?.split(',').map((text) => parseSpan(text, refuse)) ?? checkedText(token, refuse);
    length += typeof part === 'string' ? part.length : 1;
    if (length > LIMITS.hostNameLength)
      throw refuse(`has a name of over ${LIMITS.hostNameLength} characters.`);
    if (!term) {
      term = [];
      terms.push(term);
    }
    term.push(part);
  }
  return terms;
}

function checkedText(text: string, refuse: (reason: string) => Refusal): string {
  if (text === '[' || text === ']') throw refuse(`has an unmatched "${text}". Write it like n[01-04].`);
  if (/^[\w.-]+$/.test(text)) return text;
  throw refuse(`holds ${shown(text)}, but a host name has only letters, digits, ".", "_" and "-".`);
}

function parseSpan(text: string, refuse: (reason: string) => Refusal): Span {
  const [, low, high = low] = /^(\d{1,20})(?:-(\d{1,20}))?$/.exec(text) ?? [];
  if (low === undefined || high === undefined) {
    throw refuse(`has ${shown(text)} in brackets, where a number or a range such as 01-04 belongs.`);
  }
  const length = Number(BigInt(high) - BigInt(low)) + 1;
  if (length < 1) throw refuse(`has a range that runs backwards. Write ${high}-${low}.`);
  return { low: BigInt(low), length, width: low.length };
}

/** Slurm counts through the last group fastest, then the first, the second and so on. */
function expandTerm(term: Part[]): string[] {
  const last = term.findLastIndex((part) => typeof part !== 'string');
  let heads = [''];
  let tails = [''];
  term.forEach((part, index) => {
    const values = typeof part === 'string' ? [part] : part.flatMap(expandSpan);
    if (index < last) heads = values.flatMap((value) => heads.map((head) => head + value));
    else tails = tails.flatMap((tail) => values.map((value) => tail + value));
  });
  return heads.flatMap((head) => tails.map((tail) => head + tail));
}

function expandSpan({ low, length, width }: Span): string[] {
  return Array.from({ length }, (_, i) => String(low + BigInt(i)).padStart(width, '0'));
}
