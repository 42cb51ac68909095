/** After these a command goes on, so the next line needs no semicolon in front of it. */
const OPEN_END = /(?:(?:^|[\s;])(?:do|then|else|in|\{)|[;&|(])$/;

/**
 * Reads the functions of a `.sh` file as pieces to put into a command line: each is its body on one line, as
 * ps and sacct show it. A line that only calls another of them is replaced by that one's body.
 * Comments must have lines of their own, and here-documents cannot be used.
 */
export function piecesOf(source: string): (name: string) => string {
  const bodies = new Map(
    [...source.matchAll(/^(\w+)\(\) \{\n(.*?)\n\}$/gms)].map(([, name, body]) => [name, body]),
  );
  const pieces = new Map<string, string>();
  const piece = (name: string): string => {
    const known = pieces.get(name);
    if (known) return known;
    const body = bodies.get(name);
    if (body === undefined) throw new Error(`the shell file has no function ${name}`);
    const lines = body
      .split('\n')
      .map((line) => line.trim())
      .filter((line) => line && !line.startsWith('#'))
      .map((line) => (bodies.has(line) ? piece(line) : line));
    const joined = lines.reduce(
      (text, line) => `${text}${OPEN_END.test(text) || line === ';;' ? '' : ';'} ${line}`,
    );
    pieces.set(name, joined);
    return joined;
  };
  return piece;
}
