/** The rows of a `--table`, or of `each` as a list of maps. */
export interface Rows {
  /** The file, or the place in a step file. */
  source: string;
  columns: string[];
  rows: Row[];
}

export interface Row {
  /** "cases.csv:4". */
  place: string;
  /** One a column. A map that lacks a key has none there. */
  cells: (string | undefined)[];
  /** It comes from a sheet, where people also write what is no value. */
  isTyped?: true;
}

/** The columns are all the keys, in the order in which they first appear. */
export function rowsOfMaps(source: string, maps: { place: string; values: Map<string, string> }[]): Rows {
  const positions = new Map<string, number>();
  const rows = maps.map(({ place, values }) => {
    const cells: Row['cells'] = [];
    for (const [key, value] of values) {
      if (!positions.has(key)) positions.set(key, positions.size);
      cells[positions.get(key) ?? 0] = value;
    }
    return { place, cells };
  });
  return { source, columns: [...positions.keys()], rows };
}
