/** Indexes as "0-2,5", which `expandNumbers` reads. Nothing for none. */
export function rangesOf(indexes: readonly number[] = []): string | undefined {
  if (indexes.length === 0) return undefined;
  const sorted = indexes.toSorted((a, b) => a - b);
  let text = '';
  for (const [at, index] of sorted.entries()) {
    if (sorted[at - 1] !== index - 1) text += `,${index}`;
    else if (sorted[at + 1] !== index + 1) text += `-${index}`;
  }
  return text.slice(1);
}
