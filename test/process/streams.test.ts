import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Prefixer } from '../../src/process/lines.ts';
import { MARK, StderrFilter } from '../../src/process/stderr-filter.ts';

function chunked(bytes, sizes) {
  const chunks = [];
  for (let at = 0, n = 0; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + sizes[n++ % sizes.length]));
  return chunks;
}
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

test('reports are taken out, and every other byte passes, however the stream is cut', () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.uint8Array(), fc.nat(99))), sizes, (parts, cuts) => {
      const [reports, output] = [[], []];
      const filter = new StderrFilter('abc123-0', 'srun', {
        report: (line) => reports.push(line),
        message() {},
        output: (bytes) => output.push(bytes),
      });
      const stream = parts.map((part) =>
        Buffer.from(typeof part === 'number' ? `${MARK}abc123-0|up|${part}\n` : part),
      );
      for (const chunk of chunked(Buffer.concat(stream), cuts)) filter.write(chunk);
      filter.end();
      expect(reports).toEqual(parts.filter((part) => typeof part === 'number').map((rank) => `up|${rank}`));
      expect(Buffer.concat(output)).toEqual(Buffer.concat(parts.filter((part) => typeof part !== 'number')));
    }),
  );
});

test("another claim's report is output, and hides nothing that follows it on its line", () => {
  const [reports, messages, output] = [[], [], []];
  const filter = new StderrFilter('abc123-1', 'srun', {
    report: (line) => reports.push(line),
    message: (line) => messages.push(line),
    output: (bytes) => output.push(bytes),
  });
  const other = `${MARK}abc123-10|up|7`;
  filter.write(Buffer.from(`${other}\n${other}${MARK}abc123-1|up|0\n${other}srun: error: lost\n`));
  filter.end();
  expect(reports).toEqual(['up|0']);
  expect(messages).toEqual(['srun: error: lost']);
  expect(Buffer.concat(output).toString()).toBe(`${other}\n${other}${other}`);
});

test('lines come out whole behind their prefix', () => {
  fc.assert(
    fc.property(
      fc.array(fc.string({ unit: 'grapheme' }).filter((line) => !line.includes('\n'))),
      sizes,
      (lines, cuts) => {
        const prefixer = new Prefixer('[é] ');
        const pieces = chunked(Buffer.from(lines.map((line) => `${line}\n`).join('')), cuts).map((chunk) =>
          prefixer.push(chunk),
        );
        expect(pieces.every((piece) => piece === '' || piece.endsWith('\n'))).toBe(true);
        expect(Buffer.from(pieces.join(''), 'latin1').toString()).toBe(
          lines.map((line) => `[é] ${line}\n`).join(''),
        );
      },
    ),
  );
});

test.each([
  ['leading returns', ['\r 1%', '\r 2%', '', '\r 3%\r 4%', '\r 5%\n'], [' 1%', ' 2%', ' 4%', ' 5%']],
  ['trailing returns', ['1%\r2%\r', '3%\r', '\nnext\n'], ['2%', '3%', 'next']],
  ['a state that is cut', ['\r10 of 99\r11 o', 'f 99', '\n'], ['10 of 99', '11 of 99']],
  ['a bar that is wiped', ['\r50%', '\r   \rdone\n'], ['50%', 'done']],
  ['a line end that is cut', ['text\r', '\nmore\r\n'], ['text', 'more\r']],
])('a progress bar shows each newest state once: %s', (_, chunks, states) => {
  const prefixer = new Prefixer('[a] ');
  const shown = chunks.map((chunk) => prefixer.push(Buffer.from(chunk)) + prefixer.redraw()).join('');
  expect(shown + prefixer.end()).toBe(states.map((state) => `[a] ${state}\n`).join(''));
});
