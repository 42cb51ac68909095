import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Refusal } from '../../src/base/errors.ts';
import { expandHosts, foldHosts } from '../../src/base/hostlist.ts';
import { hostLists } from './host-lists.ts';

test.each([
  ['n[08-10]', 'n08 n09 n10'],
  ['n[8-10]', 'n8 n9 n10'],
  ['b,a,b', 'b a b'],
  ['r[1-2]n[1-2]', 'r1n1 r1n2 r2n1 r2n2'],
  ['n[3,1]-ib x', 'n3-ib n1-ib x'],
  ['n[99999999999999999998-99999999999999999999]', 'n99999999999999999998 n99999999999999999999'],
])('%s expands to %s', (list, hosts) => {
  expect(expandHosts(list).join(' ')).toBe(hosts);
});

test.each([
  ['n[1-1000000000]', 'limit of 1,000,000 hosts'],
  ['a[1-2000]b[1-2000]', 'limit of 1,000,000 hosts'],
  ['n[3-1]', 'Write 1-3'],
  ['n[1-3', 'unmatched "["'],
  ['n[a-c]', 'a number or a range'],
  ['n1;rm', 'only letters'],
  ['', 'names no host'],
])('%j is refused', (list, message) => {
  expect(() => expandHosts(list)).toThrow(message);
});

test('folding keeps order, repeats and padding', () => {
  expect(foldHosts(['n08', 'n09', 'n10', 'n10', 'gpu', 'n1'])).toBe('n[08-10,10],gpu,n1');
  fc.assert(
    fc.property(hostLists, (list) => {
      const hosts = expandHosts(list);
      expect(expandHosts(foldHosts(hosts))).toEqual(hosts);
    }),
  );
});

test('any text is expanded or refused', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'n01-,[] 9x'), maxLength: 14 }), (list) => {
      try {
        expect(expandHosts(list).length).toBeGreaterThan(0);
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
      }
    }),
  );
});
