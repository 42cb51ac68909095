/** The rows of a `--table`, or of `each` as a list of maps. */
export interface SweepTable {
  /** The file, or the place in a step file. */
  source: string;
  columns: string[];
  rows: TableRow[];
  /** It comes from a sheet, where people also write what is no value. */
  isSheet?: true;
}

export interface TableRow {
  /** "cases.csv:4". */
  place: string;
  /** One a column. A map that lacks a key has none there. */
  cells: (string | undefined)[];
}

/** The columns are all the keys, in the order in which they first appear. */
export function rowsOfMaps(
  source: string,
  maps: { place: string; values: Map<string, string> }[],
): SweepTable {
  const positions = new Map<string, number>();
  const rows = maps.map(({ place, values }) => {
    const cells: TableRow['cells'] = [];
    for (const [key, value] of values) {
      if (!positions.has(key)) positions.set(key, positions.size);
      cells[positions.get(key) ?? 0] = value;
    }
    return { place, cells };
  });
  return { source, columns: [...positions.keys()], rows };
}
