import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseCommandList } from '../../src/request/command-list.ts';
import { streamedCommands } from '../../src/request/command-stream.ts';

async function streamed(bytes, chunkSize) {
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, i) =>
    bytes.subarray(i * chunkSize, (i + 1) * chunkSize),
  );
  const commands = [];
  for await (const command of streamedCommands(Readable.from(chunks), 'list', false)) commands.push(command);
  return commands;
}

test('a stream, however it is cut, gives the commands that the whole list gives', async () => {
  const pieces = fc.array(fc.constantFrom('echo é', ' a', '\n', '\r\n', '\\', '\\\\', '#', '"'));
  await fc.assert(
    fc.asyncProperty(pieces, fc.integer({ min: 1, max: 9 }), async (middle, chunkSize) => {
      const text = `first\n${middle.join('')}\nlast\n`;
      expect(await streamed(Buffer.from(text), chunkSize)).toEqual(parseCommandList(text, 'list'));
    }),
  );
});

test('a bad command spoils no other', async () => {
  const long = 'x'.repeat(300_000);
  const bytes = Buffer.from(`a\xff\n\n${long}\n${long}\\\nrest\n# \xff\ngood\n`, 'latin1');
  expect((await streamed(bytes, 65_536)).map(({ label, fault }) => [label, fault])).toEqual([
    ['line-1', expect.stringContaining('not UTF-8')],
    ['line-3', expect.stringContaining('longer than 124 KiB')],
    ['line-4', expect.stringContaining('longer than 124 KiB')],
    ['line-7', undefined],
  ]);
});
