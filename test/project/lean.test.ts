import { build } from 'esbuild';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as original from 'yaml';
import { leanDependencies } from '../../scripts/lean.js';
import { PROJECT } from '../rig/project.ts';

const PIECES = [
  ...['\n', '\n  ', '\n    ', '\n- ', '\n  - ', '\r\n', ' ', '\t', '\ufeff', 'steps', 'a b', 'é', '1.10'],
  ...[': ', ':', ', ', '? ', '[', ']', '{', '}', '"', "'", '\\', ' # note', '|', '>-', '|2+', '<<', '\x02'],
  ...['&a ', '*a', '!!str ', '!<x> ', '\n---\n', '\n...\n', '%YAML 1.2\n'],
];

function parsed({ LineCounter, Parser }, text) {
  const lines = new LineCounter();
  return { tokens: [...new Parser(lines.addNewLine).parse(text)], lineStarts: lines.lineStarts };
}

test('the yaml in the bundle parses any text, sound or broken, as the published one does', async () => {
  const { outputFiles } = await build({
    stdin: { contents: "export { LineCounter, Parser } from 'yaml';", resolveDir: PROJECT },
    bundle: true,
    format: 'esm',
    write: false,
    plugins: [leanDependencies],
  });
  const lean = await import(`data:text/javascript;base64,${btoa(outputFiles[0].text)}`);
  expect(new lean.Parser().parse('a')).toBeInstanceOf(Array);
  const jumble = fc.array(fc.constantFrom(...PIECES), { size: 'medium' }).map((pieces) => pieces.join(''));
  const sound = fc.jsonValue().map((value) => original.stringify(value));
  fc.assert(
    fc.property(fc.oneof(jumble, sound), (text) => {
      expect(parsed(lean, text)).toEqual(parsed(original, text));
    }),
    { numRuns: 2000 },
  );
});
