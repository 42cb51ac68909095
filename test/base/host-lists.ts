import fc from 'fast-check';

const span = fc
  .record({ low: fc.nat(120), length: fc.nat(3), width: fc.nat(4) })
  .map(({ low, length, width }) =>
    [low, ...(length ? [low + length] : [])].map((n) => String(n).padStart(width, '0')).join('-'),
  );
const group = fc.array(span, { minLength: 1, maxLength: 2 }).map((spans) => `[${spans.join(',')}]`);
const text = fc.constantFrom('n', 'gpu-', 'r1c', 'x_y', 'a.b');
const term = fc
  .tuple(fc.array(fc.tuple(text, group), { maxLength: 3 }), fc.constantFrom('', '', 'login', '-ib', 'n007'))
  .map(
    ([parts, tail]) =>
      parts.flat().join('') + tail.replace(parts.length ? /^$/ : /^-|^$/, parts.length ? '' : 'h'),
  );

/** Valid Slurm host lists. */
export const hostLists = fc.array(term, { minLength: 1, maxLength: 3 }).map((terms) => terms.join(','));
