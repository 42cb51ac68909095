/** " Did you mean X?" for the choice that is nearest in spelling, or nothing when none is near. */
export function didYouMean(word: string, choices: Iterable<string>, prefix = ''): string {
  const typed = word.toLowerCase();
  let best: string | undefined;
  let least = Math.max(2, Math.floor(typed.length / 3)) + 1;
  for (const choice of choices) {
    if (Math.abs(choice.length - typed.length) >= least || typed.length > 100) continue;
    const edits = editDistance(typed, choice.toLowerCase());
    if (edits < least) [best, least] = [choice, edits];
  }
  return best === undefined ? '' : ` Did you mean ${prefix}${best}?`;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}
