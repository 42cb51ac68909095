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

function parsed({ LineCounter, parseDocument, visit }, text) {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, schema: 'failsafe', prettyErrors: false });
  const nodes = [];
  visit(document, (key, node) => {
    const { range, anchor, type, flow, source } = node ?? {};
    nodes.push([
      key,
      node?.[Symbol.for('yaml.node.type')],
      range,
      range && lineCounter.linePos(range[0]),
      anchor,
      type,
      flow,
      source,
    ]);
  });
  const errors = document.errors.map(({ code, message, pos }) => [
    code,
    message,
    lineCounter.linePos(pos[0]),
  ]);
  return { nodes, errors };
}

test('the yaml in the bundle parses any text, sound or broken, as the published one does', async () => {
  const { outputFiles } = await build({
    stdin: { contents: "export * from 'yaml';", resolveDir: PROJECT },
    bundle: true,
    format: 'esm',
    write: false,
    plugins: [leanDependencies],
  });
  const lean = await import(
    `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString('base64')}`
  );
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
