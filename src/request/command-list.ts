import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { shown } from '../base/words.ts';
import { endsWithCommand } from './filling/shell-context.ts';
import { tooManySteps } from './problems.ts';
import type { WrittenStep } from './written-step.ts';

export type ListedCommand = WrittenStep & { command: string; line: number };

/** What to do in place of each of disBatch's directives. */
const DIRECTIVES: Record<string, string> = {
  BARRIER:
    'the lines below it would not wait for those above. Run the parts in turn, or use after in a step file',
  PREFIX: 'nothing would be put in front of the lines below it. Write the prefix in each line',
  SUFFIX:
    'nothing would be put behind the lines below it. Write the suffix in each line, or use -o for the output',
  REPEAT: 'its command would not run. Use --each i=1..N',
  PERENGINE: 'its command would not run. Make it a setup step in a step file',
};

export function parseCommandList(text: string, file: string): WrittenStep[] {
  const list = new CommandList(file);
  const commands: ListedCommand[] = [];
  const take = (completed: ListedCommand[]) => {
    if (commands.push(...completed) > LIMITS.steps) throw tooManySteps(commands.at(-1)?.place ?? file);
  };
  // The lines are cut one at a time, so that a list of millions costs no more than one at the limit.
  for (const [, line = ''] of text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)) take(list.add(line));
  take(list.end());
  if (commands.length === 0) throw new Refusal(`${file} holds no command. Write one shell command a line.`);
  return commands;
}

/** One command a line. A backslash at the end of a line continues it, as in a script, unless it is in a comment. */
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
    const place = `${this.file}:${number}`;
    if (this.unfinished) this.unfinished.command += `\n${line}`;
    else if (/^\s*(#|$)/.test(line)) return passOver(line, place);
    if (/^[^#]*\s\\[ \t]+$/.test(line))
      throw new Refusal(
        `${place}: a space follows the backslash, so the next line would run by itself. Remove the space, or write ' ' for it.`,
      );
    this.unfinished ??= {
      place,
      label: `line-${number}`,
      line: number,
      command: line,
      options: [],
      after: [],
    };
    return continues(this.unfinished.command, line) ? [] : this.end();
  }

  end(): ListedCommand[] {
    const last = this.unfinished ? [this.unfinished] : [];
    this.unfinished = undefined;
    return last;
  }
}

function passOver(comment: string, place: string): [] {
  const word = /^\s*#DISBATCH\s+(\w+)/i.exec(comment)?.[1]?.toUpperCase();
  if (!word) return [];
  const effect = Object.hasOwn(DIRECTIVES, word) ? `, so ${DIRECTIVES[word]}` : '';
  throw new Refusal(
    `${place}: costep does not follow #DISBATCH ${word}${effect}. To keep it as a comment, start it with ##.`,
  );
}

/** Why a line that a pipe ended in is not taken. */
export function cutShort(line: string): string {
  return `the input ended in the middle of ${shown(line)}, so its writer may have died. If it is whole, end it with a line end, or give a saved file.`;
}

export function endsInBackslash(line: string): boolean {
  return line.endsWith('\\') && /(?<!\\)(\\\\)*\\$/.test(line);
}

/** `line` is the last of `command`. Inside brackets or backquotes, bash reads on past a comment too. */
function continues(command: string, line: string): boolean {
  if (!endsInBackslash(line)) return false;
  return !line.includes('#') || command.length > LIMITS.wordBytes || !endsWithCommand(command);
}
