import { Refusal } from '../base/errors.ts';
import { splitLines } from '../base/files.ts';
import type { WrittenStep } from './written-step.ts';

export type ListedCommand = WrittenStep & { command: string; line: number };

export function parseCommandList(text: string, file: string): WrittenStep[] {
  const list = new CommandList(file);
  const commands = [...splitLines(text).flatMap((line) => list.add(line)), ...list.end()];
  if (commands.length === 0) throw new Refusal(`${file} holds no command. Write one shell command a line.`);
  return commands;
}

/** One command a line. A backslash at the end of a line continues it, as in a script. */
export class CommandList {
  private lines = 0;
  private unfinished?: ListedCommand;

  constructor(private readonly file: string) {}

  /** The last line ended in a backslash. */
  get isContinued(): boolean {
    return this.unfinished !== undefined;
  }

  /** Returns the command that this line completes, if any. */
  add(line: string): ListedCommand[] {
    const number = ++this.lines;
    if (this.unfinished) this.unfinished.command += `\n${line}`;
    else if (/^\s*(#|$)/.test(line)) return [];
    this.unfinished ??= {
      place: `${this.file}:${number}`,
      label: `line-${number}`,
      line: number,
      command: line,
      options: [],
      after: [],
    };
    return /(?<!\\)(\\\\)*\\$/.test(line) ? [] : this.end();
  }

  end(): ListedCommand[] {
    const last = this.unfinished ? [this.unfinished] : [];
    this.unfinished = undefined;
    return last;
  }
}
