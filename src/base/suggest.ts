/** " Did you mean X?" for the choice that is nearest in spelling, or nothing when none is near. */
export function didYouMean(word: string, choices: Iterable<string>, prefix = ''): string {
  const mostEdits = Math.max(2, Math.floor(word.length / 3));
  const near = word.length > 100 ? undefined : nearest(word, choices, mostEdits);
  return near === undefined ? '' : ` Did you mean ${prefix}${near}?`;
}

/** The choice that is nearest in spelling. */
export function nearest(word: string, choices: Iterable<string>, mostEdits = Infinity): string | undefined {
  const typed = word.toLowerCase().slice(0, 100);
  let [best, fewest]: [string | undefined, number] = [undefined, mostEdits + 1];
  for (const choice of choices) {
    if (Math.abs(choice.length - typed.length) >= fewest) continue;
    const edits = editDistance(typed, choice.toLowerCase());
    if (edits < fewest) [best, fewest] = [choice, edits];
  }
  return best;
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
