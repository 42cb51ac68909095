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

export function placeholdersIn(text: string): string[] {
  return text.includes('{') ? [...text.matchAll(PLACEHOLDER)].map(([, name = '']) => name) : [];
}

/** Replaces each `{name}` of a swept name. `${name}` and all other braces are left alone. */
export function fillText(
  text: string,
  swept: Swept,
  render = (value: string, _name: string, _offset: number) => value,
): string {
  if (swept.size === 0) return text;
  return text.replace(PLACEHOLDER, (whole, name: string, offset: number) => {
    const value = swept.get(name);
    return value === undefined ? whole : render(value, name, offset);
  });
}
