import { expandHosts } from '../../base/hostlist.ts';
import { addTo, unique } from '../../base/lists.ts';
import { intervalOf, type Span } from '../../verify/spans.ts';

/** One row of the timeline by node and GPU. */
export interface Track {
  label: string;
  /** No two of them overlap. */
  spans: Span[];
}

/** The steps by node, and by GPU where the ranks told which they had. Steps that overlap there get a track each. */
export function tracksOf(steps: readonly Span[]): Track[] {
  const places = new Map<string, Span[]>();
  for (const span of steps)
    if (intervalOf(span)) for (const place of placesOf(span)) addTo(places, place, span);
  const naturally = new Intl.Collator('en', { numeric: true }).compare;
  return [...places]
    .sort(([a], [b]) => naturally(a, b))
    .flatMap(([label, spans]) => {
      const tracks: Span[][] = [];
      for (const span of spans) {
        const free = tracks.find(
          (track) => !track.at(-1)?.running && (track.at(-1)?.end ?? 0) <= (span.start ?? 0),
        );
        if (free) free.push(span);
        else tracks.push([span]);
      }
      return tracks.map((track) => ({ label, spans: track }));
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
