import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { identify } from '../../src/base/processes.ts';
import { JobLedger } from '../../src/ledger/ledger.ts';
import { scratch, sh } from '../rig/local.ts';

const NO_CHANGE = { added: [], removed: [], processes: {} };
const claim = (id) => ({ id, name: id, port: 1, since: 0, hold: 'exclusive', shares: [] });
const newPath = () => join(scratch().path, 'state', 'job');

/** A real process, since the ledger goes by who is alive. */
function living() {
  const child = spawn('sleep', ['300']);
  onTestFinished(() => void child.kill());
  return { identity: identify(child.pid), kill: () => child.kill('SIGKILL') && once(child, 'exit') };
}

/** The ledger as one costep process has it. */
function costep(path) {
  const { identity, kill } = living();
  const ledger = new JobLedger(path, identity);
  onTestFinished(() => ledger.close());
  const known = new Set();
  return {
    ledger,
    kill() {
      ledger.close();
      return kill();
    },
    async post(change) {
      expect(await ledger.locked(() => ledger.post({ ...NO_CHANGE, ...change }))).toBeUndefined();
    },
    /** The other processes' claims. */
    sees() {
      const { added, removed } = ledger.read();
      for (const id of removed) known.delete(id);
      for (const { id } of added) known.add(id);
      return [...known].sort();
    },
  };
}

test("processes see each other's claims come and go, and the last one leaves nothing behind", async () => {
  const path = newPath();
  const [a, b] = [costep(path), costep(path)];
  await a.post({ added: [claim('a1'), claim('a2')] });
  await b.post({ added: [claim('b1')] });
  expect([a.sees(), b.sees()]).toEqual([['b1'], ['a1', 'a2']]);
  await a.post({ removed: ['a1'] });
  expect(b.sees()).toEqual(['a2']);
  await a.kill();
  await b.post({ removed: ['b1'] });
  b.ledger.close();
  expect(readdirSync(dirname(path))).toEqual([]);
});

test("a killed process's claim lasts as long as its step does, and its wait no longer counts", async () => {
  const path = newPath();
  const [a, b, srun] = [costep(path), costep(path), living()];
  const waiter = { name: 'wide', shapes: [], since: 5 };
  await a.post({
    added: [claim('running'), claim('unlaunched')],
    processes: { running: [srun.identity] },
    waiter,
  });
  b.sees();
  expect([b.ledger.oldestWaiter(9), b.ledger.oldestWaiter(4)]).toEqual([waiter, undefined]);
  await a.kill();
  expect([b.sees(), b.ledger.oldestWaiter(9)]).toEqual([['running'], undefined]);
  await srun.kill();
  expect(b.sees()).toEqual([]);
});

test('of two waits that began at one moment, exactly one gives way', async () => {
  const path = newPath();
  const both = [costep(path), costep(path)];
  for (const one of both) await one.post({ waiter: { name: 'wide', shapes: [], since: 5 } });
  for (const one of both) one.sees();
  expect(both.filter(({ ledger }) => ledger.oldestWaiter(5))).toHaveLength(1);
});

test('kill -9 in the middle of a write leaves a lock and a torn line, and neither does harm', async () => {
  const path = newPath();
  const [a, victim] = [costep(path), living()];
  await a.post({ added: [claim('a1')] });
  mkdirSync(`${path}.lock`);
  writeFileSync(join(`${path}.lock`, victim.identity), '');
  appendFileSync(`${path}.jsonl`, '{"added":[{"id":"to');
  const posting = a.post({ added: [claim('a2')] });
  expect(costep(path).sees()).toEqual(['a1']);
  await victim.kill();
  await posting;
  expect(costep(path).sees()).toEqual(['a1', 'a2']);
});

test('the file stays small, and a reader who slept through its rewrites is put right', async () => {
  const path = newPath();
  const [a, sleeper] = [costep(path), costep(path)];
  await a.post({ added: [claim('kept'), claim('0')] });
  expect(sleeper.sees()).toEqual(['0', 'kept']);
  for (let n = 1; n <= 1500; n++) await a.post({ added: [claim(`${n}`)], removed: [`${n - 1}`] });
  expect(statSync(`${path}.jsonl`).size).toBeLessThan(80_000);
  expect(sleeper.sees()).toEqual(['1500', 'kept']);
});

describe('when its folder is deleted mid-run', () => {
  const wipe = (path) => rmSync(dirname(path), { recursive: true, force: true });

  test('the processes forget nothing, and write it again unasked for a newcomer, each time', async () => {
    const path = newPath();
    const [a, b] = [costep(path), costep(path)];
    await a.post({ added: [claim('a1')] });
    a.ledger.noteRun('/runs/a');
    await b.post({ added: [claim('b1')] });
    for (let round = 0; round < 3; round++) {
      wipe(path);
      expect([a.sees(), b.sees()]).toEqual([['b1'], ['a1']]);
      await vi.waitUntil(() => existsSync(`${path}.jsonl`) && existsSync(`${path}.run-processes`), 30_000);
      const newcomer = costep(path);
      expect([newcomer.sees(), newcomer.ledger.runFolders()]).toEqual([['a1', 'b1'], ['/runs/a']]);
      expect(statSync(dirname(path)).mode & 0o777).toBe(0o700);
    }
  });

  test('a process that a newcomer was quicker than adds its claims to the new file', async () => {
    const path = newPath();
    const [a, b] = [costep(path), costep(path)];
    await a.post({ added: [claim('a1')] });
    wipe(path);
    await b.post({ added: [claim('b1')] });
    await vi.waitFor(() => expect([a.sees(), b.sees()]).toEqual([['b1'], ['a1']]), 30_000);
  });

  test('a write that it cuts short is made again, and is no fault', async () => {
    const path = newPath();
    const { ledger } = costep(path);
    const write = vi.fn(() => {
      wipe(path);
      ledger.post({ ...NO_CHANGE, added: [claim('a1')] });
    });
    expect(await ledger.locked(write)).toBeUndefined();
    expect([write.mock.calls.length, costep(path).sees()]).toEqual([1, ['a1']]);
  });

  test('no GPU is given out twice', async () => {
    const { code, out, err } = await sh(
      `export CUDA_VISIBLE_DEVICES=5,6
      step() { costep run -O -J "$1" --gpus-per-task=1 "\${@:2}" bash -c 'echo $CUDA_VISIBLE_DEVICES >>gpus; await test -e go'; }
      wipe() { mv .state gone; rm -r gone; await bash -c 'test -s .state/*.jsonl'; }
      step first & await has-lines 1 gpus; wipe
      step second & await has-lines 2 gpus; wipe
      step third --max-wait 1s; echo $?; touch go; wait; cat gpus`,
    );
    expect([code, out]).toEqual([0, '124\n5\n6\n']);
    expect(err).toMatch(/third waits for room beside (first and second|second and first)/);
  });
});
