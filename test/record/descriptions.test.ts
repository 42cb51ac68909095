import fc from 'fast-check';
import { expect, test } from 'vitest';
import { descriptionOf, descriptionRows } from '../../src/record/descriptions.ts';

const word = fc.constantFrom('bash', '-c', 'a', '');
const description = fc.tuple(fc.array(word, { maxLength: 4 }), fc.option(word), fc.option(word));

test('each description is read back from the journal as it was given', () => {
  fc.assert(
    fc.property(fc.array(description), (all) => {
      const rows = JSON.parse(JSON.stringify(descriptionRows([...all.entries()])));
      const read = all.map((_, step) => descriptionOf(step, [rows]));
      expect(read.map(([command, folder = null, program = null]) => [command, folder, program])).toEqual(all);
    }),
  );
});
