import { expandHosts } from '../base/hostlist.ts';
import { addTo, unique } from '../base/lists.ts';
import { intervalOf, type Span } from '../verify/spans.ts';

export interface Lane {
  label: string;
  /** No two of them overlap. */
  spans: Span[];
}

/** The steps by node, and by GPU where the ranks told which they had. Steps that overlap there get a lane each. */
export function lanesOf(steps: readonly Span[]): Lane[] {
  const places = new Map<string, Span[]>();
  for (const span of steps)
    if (intervalOf(span)) for (const place of placesOf(span)) addTo(places, place, span);
  const naturally = new Intl.Collator('en', { numeric: true }).compare;
  return [...places]
    .sort(([a], [b]) => naturally(a, b))
    .flatMap(([label, spans]) => {
      const lanes: Span[][] = [];
      for (const span of spans) {
        const free = lanes.find(
          (lane) => !lane.at(-1)?.running && (lane.at(-1)?.end ?? 0) <= (span.start ?? 0),
        );
        if (free) free.push(span);
        else lanes.push([span]);
      }
      return lanes.map((lane) => ({ label, spans: lane }));
    });
}

function placesOf({ attempt, hosts }: Span): string[] {
  const witnessed = attempt?.ranks.flatMap(({ host, gpus }) =>
    gpus?.length ? gpus.map((gpu) => `${host} ${gpu.replace(/^(nvidia|gpu)/, 'GPU ')}`) : [host],
  );
  if (witnessed?.length) return unique(witnessed);
  try {
    return hosts ? expandHosts(hosts) : [];
  } catch {
    // A saved table's NodeList may have been mangled. The timeline by step needs none.
    return [];
  }
}
