import { statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { isAllowed, programFinder, readIfThere } from '../../base/files.ts';
import { scriptFileOf } from '../../request/filling/script-readers.ts';
import type { StepRequest } from '../../request/step-request.ts';
import { commandsIn, type MpirunCall, mpirunCallsIn } from './line.ts';

/** A script of the user's that a step runs, and that calls mpirun. */
export interface MpirunScript {
  name: string;
  calls: MpirunCall[];
}

/** A program or a script as a command names it, with the folder that the command is in by then. */
interface RunFile {
  word: string;
  folder: string;
}

/** A larger file is a compiled program. */
const LARGEST_SCRIPT = 2 ** 16;
/** Of another language, or a compiled program. A shell runs a text file with no `#!` by itself. */
const NO_SHELL_SCRIPT = /^#!(?![^\n]*\b(ba|da|k|z)?sh\b)|\0/;

/** Returns the function that finds such a script. It reads each file once. */
export function mpirunScriptFinder(): (step: StepRequest) => MpirunScript | undefined {
  const callsByPath = new Map<string, MpirunCall[]>();
  const find = programFinder();
  const pathOf = ({ word, folder }: RunFile) =>
    word.includes('/') || isAllowed(resolve(folder, word), 0) ? resolve(folder, word) : (find(word) ?? []);
  return (step) => {
    for (const path of filesRunBy(step).flatMap(pathOf)) {
      const calls = callsByPath.get(path) ?? callsInFile(path);
      callsByPath.set(path, calls);
      if (calls.length > 0) return { name: basename(path), calls };
    }
    return undefined;
  };
}

/** It follows a `cd` to a folder that is written out. */
function filesRunBy({ command, options }: StepRequest): RunFile[] {
  let folder = resolve(options.chdir ?? '.');
  return commandsIn(command).flatMap((words) => {
    const at = scriptFileOf(words);
    const word = words[at];
    if (word === 'cd') folder = resolve(folder, words[at + 1] ?? '.');
    return word && word !== 'cd' ? [{ word, folder }] : [];
  });
}

function callsInFile(path: string): MpirunCall[] {
  const stat = isAllowed(path, 0) ? statSync(path) : undefined;
  const text = stat?.isFile() && stat.size <= LARGEST_SCRIPT ? readIfThere(path) : undefined;
  return text === undefined || NO_SHELL_SCRIPT.test(text) ? [] : mpirunCallsIn(['sh', '-c', text]);
}
