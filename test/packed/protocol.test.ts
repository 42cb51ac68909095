import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Heartbeat } from '../../src/launchers/packed/heartbeat.ts';
import { NodeView } from '../../src/launchers/packed/node-view.ts';
import {
  asciiWord,
  FrameReader,
  quotedBytes,
  taskFraming,
  workerFraming,
} from '../../src/launchers/packed/protocol.ts';
import { TaskStream } from '../../src/launchers/packed/task-stream.ts';

const SECRET = '0123456789abcdef';
const lookalike = fc.constantFrom(
  '\x1e',
  '\x1e0123',
  `\x1e${SECRET}`,
  '\x1eother exit 0 0\n',
  '\n',
  '\0',
  '\xff',
  'x',
);

test('frames and bytes come apart the same, wherever the stream is cut', () => {
  const part = fc.oneof(
    lookalike,
    fc.array(fc.stringMatching(/^[a-z0-9]{1,5}$/), { minLength: 1, maxLength: 4 }),
  );
  fc.assert(
    fc.property(fc.array(part), fc.integer({ min: 1, max: 40 }), (some, size) => {
      const parts = [...some, ['end']];
      const texts = parts.map((one) => (Array.isArray(one) ? `\x1e${SECRET} ${one.join(' ')}\n` : one));
      const stream = Buffer.from(texts.join(''), 'latin1');
      let heard = '';
      const reader = new FrameReader(workerFraming(SECRET), {
        frame: (words) => (heard += `<${words}>`),
        bytes: (bytes) => (heard += bytes.toString('latin1')),
      });
      for (let at = 0; at < stream.length; at += size) reader.write(stream.subarray(at, at + size));
      expect(heard).toBe(parts.map((one) => (Array.isArray(one) ? `<${one}>` : one)).join(''));
    }),
  );
});

test('any word reaches bash as it was written, in printable ASCII', () => {
  const texts = fc.sample(fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' })), 400);
  const words = ['', '~', '\x01\x7f', "a'b\\x41", ...texts].filter((word) => !word.includes('\0'));
  const line = words.map(asciiWord).join(' ');
  expect(line).toMatch(/^[ -~]*$/);
  for (const locale of ['C', 'C.UTF-8']) {
    const printed = execFileSync('bash', ['-c', `printf '%s\\0' ${line}`], { env: { LC_ALL: locale } });
    expect(printed.toString().split('\0').slice(0, -1)).toEqual(words);
  }
});

test("what bash's printf %q wrote is read back byte for byte", () => {
  const byte = fc.oneof(fc.integer({ min: 1, max: 255 }), fc.constantFrom(...Buffer.from("\\'$ ~#0\n")));
  const printable = fc.string().map((text) => [...Buffer.from(text)]);
  const texts = fc.sample(fc.oneof(fc.array(byte), printable), 400).map((bytes) => Buffer.from(bytes));
  const input = Buffer.concat(texts.flatMap((text) => [text, Buffer.of(0)]));
  const script = `while IFS= read -r -d '' text; do printf '%q\\n' "$text"; done`;
  const lines = execFileSync('bash', ['--norc', '-c', script], { input, env: { LC_ALL: 'C' } })
    .toString('latin1')
    .split('\n');
  expect(lines.slice(0, -1).map((line) => quotedBytes(line.split(' ')))).toEqual(texts);
});

test('a relay is told to go on only once the reader has room', () => {
  const send = vi.fn();
  const output = { writer: (_, source) => ({ write: () => source.pause(), end() {} }) };
  const stream = new TaskStream('out', output, taskFraming(SECRET), { send, completed() {} });
  stream.write(Buffer.alloc(65_536));
  stream.relayWaits();
  expect(send).not.toHaveBeenCalled();
  stream.resume();
  expect(send).toHaveBeenCalledExactlyOnceWith('more');
});

const viewOf = (node, facts) =>
  new NodeView(
    { name: 'n1', cpus: 4, threads: 1, gpus: [{ id: '0' }, { id: '1' }], ...node },
    new Map(Object.entries(facts).map(([name, values]) => [name, [values].flat()])),
  );
const SMT = { threads: 2, smt: true };

test.each([
  ["the job's cores", {}, { cpus: '4-5,8-9' }, [1, 2], '5,8'],
  ['whole cores with their threads', SMT, { cpus: '2-3,10-11', siblings: ['2,10', '3,11'] }, [1], '3,11'],
  ['nothing where Slurm confines nothing', {}, { cpus: '0-15' }, [1], '0-15'],
  ['nothing where the kernel lacks the threads', SMT, { cpus: '0-1' }, [1], '0-1'],
  ['nothing when it shares CPUs', {}, { cpus: '0-3' }, [], '0-3'],
  ['the CPUs that an enclosing step names', { cpuIds: [6, 7] }, { cpus: '0-15' }, [7], '7'],
])('a task is pinned to %s', (_, node, facts, cores, cpus) => {
  expect(viewOf(node, facts).cpusOf(cores, { cpusPerRank: 1 })).toBe(cpus);
});

test("a task's GPU is taken by its position among the worker's", () => {
  const spec = { allocation: { kind: 'slurm' }, placement: { shares: [{ gpus: ['1'] }] } };
  const view = viewOf({}, { CUDA_VISIBLE_DEVICES: '2,3', SLURM_STEP_GPUS: '2,3', devices: '0 1 2 3' });
  expect(view.gpusOf(spec)).toEqual({
    variables: expect.objectContaining({ CUDA_VISIBLE_DEVICES: '3', SLURM_STEP_GPUS: '3' }),
    physical: ['nvidia3'],
  });
  expect(viewOf({}, { CUDA_VISIBLE_DEVICES: '2' }).gpusOf(spec)).toHaveProperty('fault');
});

test("each of the kernel's kills for memory is put down to one killed task that was running by then", () => {
  vi.useFakeTimers();
  const heartbeat = new Heartbeat({ send() {}, beat() {}, silent() {} });
  const blamed: boolean[] = [];
  for (const killsBefore of [undefined, 1, 0, 0]) heartbeat.confirm(killsBefore, (was) => blamed.push(was));
  vi.advanceTimersByTime(1000);
  for (const serial of [1, 2, 3, 4]) heartbeat.answered(serial, 1);
  heartbeat.stop();
  vi.useRealTimers();
  expect(blamed).toEqual([false, false, true, false]);
});

test('a kill for memory long ago is not put down to a task that is killed now', () => {
  vi.useFakeTimers();
  const heartbeat = new Heartbeat({ send() {}, beat() {}, silent() {} });
  const blamed: boolean[] = [];
  for (let beat = 0; beat < 20; beat++) heartbeat.answered(0, 1);
  for (const _ of [1, 2]) heartbeat.confirm(0, (was) => blamed.push(was));
  vi.advanceTimersByTime(1000);
  for (const serial of [1, 2]) heartbeat.answered(serial, serial);
  heartbeat.stop();
  vi.useRealTimers();
  expect(blamed).toEqual([false, true]);
});

test('a worker that does not answer is reported once for each silence', () => {
  vi.useFakeTimers();
  const silences: number[] = [];
  const heartbeat = new Heartbeat({ send() {}, beat() {}, silent: (seconds) => silences.push(seconds) });
  vi.advanceTimersByTime(100_000);
  heartbeat.answered(0, 0);
  vi.advanceTimersByTime(20_000);
  expect(silences).toEqual([30]);
  vi.advanceTimersByTime(20_000);
  heartbeat.stop();
  vi.useRealTimers();
  expect(silences).toEqual([30, 30]);
});
