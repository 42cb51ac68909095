import fc from 'fast-check';
import { expect, test } from 'vitest';
import { namedPathsOf, truncatedBy } from '../../src/files/mentions.ts';

const piece = fc.constantFrom('a', 'in.txt', './sim', 'python', '-x', 'k=v', '/data/f', '"a b"', "'c'", '""');
const word = fc.array(piece, { minLength: 1, maxLength: 2 }).map((pieces) => pieces.join(''));
const redirection = fc.constantFrom('', ' >out', ' > out', '>>log');

test('a plain line names the files that the shell parser finds in it', () => {
  const filesOf = (script) => {
    const step = { command: ['bash', '-c', script], options: {} };
    return [namedPathsOf(step, {}), truncatedBy(step)];
  };
  fc.assert(
    fc.property(fc.array(word, { minLength: 1, maxLength: 4 }), redirection, (words, end) => {
      const line = `run ${words.join(' ')}${end}`;
      // With a semicolon it is plain no longer.
      expect(filesOf(line)).toEqual(filesOf(`${line};`));
    }),
    { numRuns: 1000 },
  );
});
