export type Swept = ReadonlyMap<string, string>;

/** `{name}`, but not `${name}`. A column's name may hold spaces. */
export const PLACEHOLDER = /(?<!\$)\{([^{}]+)\}/g;

/** The variable that carries a swept value to the ranks. */
export function sweepVariable(name: string): string {
  return `COSTEP_EACH_${name.replace(/\W/g, '_')}`;
}

/** The variable for a name that differs from another only outside ASCII: `α` has `COSTEP_EACH_u03b1`. */
export function spelledOutVariable(name: string): string {
  return sweepVariable(
    name.replace(/\P{ASCII}/gu, (letter) => `u${letter.codePointAt(0)?.toString(16).padStart(4, '0')}`),
  );
}

/** All that stands in braces, as it was written. */
export function bracedIn(text: string): string[] {
  return text.includes('{') ? [...text.matchAll(PLACEHOLDER)].map(([, name = '']) => name) : [];
}

/** The names that `text` may ask for. */
export function placeholdersIn(text: string): string[] {
  return bracedIn(text).flatMap(namesMeantBy);
}

/** `{tag?}` is a `tag` that may be empty, unless a column has the heading `tag?`. */
export function namesMeantBy(braced: string): string[] {
  return braced.endsWith('?') ? [braced, braced.slice(0, -1)] : [braced];
}

/** The name among `known` that `{braced}` stands for. */
export function nameIn(known: { has(name: string): boolean }, braced: string): string | undefined {
  return known.has(braced) ? braced : namesMeantBy(braced).find((name) => known.has(name));
}

/** Replaces each `{name}` of a swept name. `${name}` and all other braces are left alone. */
export function fillText(
  text: string,
  swept: Swept,
  render = (value: string, _name: string, _offset: number) => value,
): string {
  if (swept.size === 0) return text;
  return text.replace(PLACEHOLDER, (whole, braced: string, offset: number) => {
    const name = nameIn(swept, braced);
    return name === undefined ? whole : render(swept.get(name) ?? '', name, offset);
  });
}
