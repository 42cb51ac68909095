/** Gathers the calls of one moment into a single call of `work`, whose result they all get. */
export function batched<Item, Result>(
  work: (items: Item[]) => Promise<Result>,
): (item: Item) => Promise<Result> {
  let open: { items: Item[]; result: Promise<Result> } | undefined;
  return (item) => {
    if (!open) {
      const items: Item[] = [];
      const result = Promise.resolve().then(() => {
        open = undefined;
        return work(items);
      });
      open = { items, result };
    }
    open.items.push(item);
    return open.result;
  };
}
