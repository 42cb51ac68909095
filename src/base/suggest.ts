import { closestMatch } from 'leven';

/** " Did you mean X?" for the choice that is nearest in spelling, or nothing when none is near. */
export function didYouMean(word: string, choices: Iterable<string>, prefix = ''): string {
  const mostEdits = Math.max(2, Math.floor(word.length / 3));
  const near = word.length > 100 ? undefined : nearest(word, choices, mostEdits);
  return near === undefined ? '' : ` Did you mean ${prefix}${near}?`;
}

/** The choice that is nearest in spelling, whatever its case. */
export function nearest(word: string, choices: Iterable<string>, maxDistance?: number): string | undefined {
  const all = [...choices];
  const lowered = all.map((choice) => choice.toLowerCase());
  const near = closestMatch(word.toLowerCase().slice(0, 100), lowered, { maxDistance });
  return near === undefined ? undefined : all[lowered.indexOf(near)];
}
