import { basename } from 'node:path';
import { groupBy } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import type { Stack, StepProcess } from '../engine/ports.ts';
import { piece } from '../shell/scripts.ts';
import type { Probe } from './probe.ts';
import { tagged } from './session.ts';

/** A node begins no more stacks after this long. */
const PATIENCE_SECONDS = 8;
/** Ranks that wait in one of these calls spin through different functions below it. */
const WAITING_CALL = /^(P?MPI_[A-Z]|(cuda|cu|hip)\w+Synchronize|nccl[A-Z]|GOMP_barrier)/;
const START_UP = /^(_start|_*libc_start_\w+|\?\?)$/;

/** The same processes, each with the stack of its main thread. */
export async function addStacks(probe: Probe, processes: StepProcess[]): Promise<StepProcess[]> {
  const byHost = groupBy(processes, ({ host }) => host);
  const cases = [...byHost].map(
    ([host, own]) => `${quote(host)}) pids=(${own.map(({ pid }) => pid).join(' ')});;`,
  );
  const script = `patience=${PATIENCE_SECONDS} pids=(); case $host in ${cases.join(' ')} esac; ${piece('read_stacks')}`;
  const { answers, failures } = await probe.ask([...byHost.keys()], script, PATIENCE_SECONDS + 40);
  return processes.map((one) => {
    const printedFor = (pid: unknown) => tagged(answers.get(one.host) ?? [], String(pid));
    const own = printedFor(one.pid);
    const lines = own[0]?.startsWith('same ') ? printedFor(own[0].slice(5)) : own;
    const fault = failures.get(one.host) ?? `it has ended, or was not reached in ${PATIENCE_SECONDS}s`;
    return { ...one, stack: lines.length > 0 ? parseStack(lines) : { frames: [], fault } };
  });
}

/** `lines` are a tool's name and what it printed. */
export function parseStack([tool = '', ...lines]: string[]): Stack {
  if (tool === 'none')
    return { frames: [], fault: 'none of eu-stack, gdb and py-spy (for Python) is on PATH there' };
  if (tool.startsWith('kernel ')) return { frames: [`${tool.slice(7)} (kernel)`] };
  const text = lines.filter((line) => !line.includes(']@0x')).join('\n');
  const all = tool === 'py-spy' ? pySpyFrames(text) : nativeFrames(text);
  const waitsAt = all.findLastIndex((frame) => WAITING_CALL.test(frame));
  const frames = all
    .slice(Math.max(0, waitsAt))
    .filter((frame) => !START_UP.test(frame))
    .map((frame) => (WAITING_CALL.test(frame) ? frame.replace(/^PMPI/, 'MPI').replace(/ .*/, '') : frame));
  if (all.length > 0) return { frames: frames.length > 0 ? frames : ['??'] };
  if (/not permitted|permission denied/i.test(text))
    return {
      frames,
      fault: 'the node forbids tracing (see kernel.yama.ptrace_scope), or another tracer is attached',
    };
  return { frames, fault: lines[0] ? `${tool} said "${lines[0]}"` : `${tool} did not answer` };
}

/**
 * eu-stack prints "#1  0x4005d6 solve", and the place "    /src/a.c:12:3" below it.
 * gdb prints "#1  0x4005d6 in solve (n=...) at /src/a.c:12".
 */
function nativeFrames(text: string): string[] {
  return [...text.matchAll(/^#\d+ +(?:0x\w+ ?(?:in )?)?(.*(?:\n {4}\S.*)?)/gm)].map(([, frame = '']) => {
    const [, file, line] = /(?:\n {4}| at )(.+?):(\d+)[:\d]*$/.exec(frame) ?? [];
    const name = frame.replace(/(@| \(|\n).*/s, '') || '??';
    return file ? `${name} (${basename(file)}:${line})` : name;
  });
}

/** The main thread's Python frames, and of the others only the call in which it waits. */
function pySpyFrames(text: string): string[] {
  const threads = text.split(/^(?=Thread )/m).slice(1);
  const main = threads.find((thread) => thread.includes('"MainThread"')) ?? threads[0] ?? '';
  const frames = [...main.matchAll(/^ {4}(\S.*)/gm)].map(([, frame = '']) => frame);
  // A Python frame ends in "(train.py:12)", and a native one in "(libc.so.6)" or "(ceval.c:80)".
  return frames.filter((frame) => WAITING_CALL.test(frame) || /(?<!\.(c|cc|cpp|h|hpp)):\d+\)$/.test(frame));
}
