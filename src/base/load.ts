/** Something that is held from `start` until `end`. */
export interface Load {
  start: number;
  end: number;
  amount: number;
}

/** The stretches of time between one change and the next, each with the amount that was held in all. */
export function loadOf(held: readonly Load[]): Load[] {
  const changes = held
    .flatMap(({ start, end, amount }) => [
      { at: start, by: amount },
      { at: end, by: -amount },
    ])
    .sort((a, b) => a.at - b.at || a.by - b.by);
  let amount = 0;
  return changes.map(({ at, by }, index) => {
    amount += by;
    return { start: at, end: changes[index + 1]?.at ?? at, amount };
  });
}
