import chalk, { Chalk, type ChalkInstance, chalkStderr } from 'chalk';
import stringWidth from 'string-width';
import { maxOf } from '../base/lists.ts';

/** Where text is going. */
export interface Screen {
  width: number;
  paint: ChalkInstance;
}

const LOG_WIDTH = 100;

/** Colour only on a terminal, and never under NO_COLOR. */
export function screenOf(stream: NodeJS.WriteStream): Screen {
  const { level } = stream === process.stderr ? chalkStderr : chalk;
  return {
    width: stream.columns || Number(process.env.COLUMNS) || LOG_WIDTH,
    paint: new Chalk({ level: stream.isTTY && !process.env.NO_COLOR ? level : 0 }),
  };
}

const STEP_COLOURS = ['cyan', 'magenta', 'green', 'yellow', 'blue'] as const;

export function stepColour({ paint }: Screen, index: number): ChalkInstance {
  return paint[STEP_COLOURS[index % STEP_COLOURS.length] ?? 'cyan'];
}

/** In a terminal's cells, of which 東 takes two. The library is slow to load, so plain text does without. */
export function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

export function padded(text: string, width: number): string {
  return text + ' '.repeat(Math.max(0, width - widthOf(text)));
}

/** Pads each column to its widest cell. Columns that are empty below their heading are left out. */
export function columns(rows: string[][]): string[] {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.some((row, index) => index > 0 && row[column])
      ? maxOf(rows, (row) => widthOf(row[column] ?? ''))
      : 0,
  );
  const padCells = (row: string[]) =>
    widths.flatMap((width, column) => (width ? [padded(row[column] ?? '', width)] : []));
  return rows.map((row) => padCells(row).join('  ').trimEnd());
}

/** Breaks a paragraph at spaces on a terminal. In a log it stays one line, for grep. */
export function wrapped(text: string, { width, paint }: Screen, indent = 0): string[] {
  if (paint.level === 0 || width - indent < 20) return [text];
  return text.match(new RegExp(`\\S.{0,${width - indent - 2}}(?=\\s|$)|\\S+`, 'g')) ?? [];
}

/** This machine's time, as sacct prints it: 2025-01-31T09:30:00. costep's own times keep their milliseconds. */
export function timestamp(seconds: number): string {
  const date = new Date(Math.round(seconds * 1000));
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().replace(/(\.000)?Z$/, '');
}

export function timestampInJson(seconds: number | undefined): string | null {
  return seconds === undefined ? null : timestamp(seconds);
}

/** The parts that have lines, with an empty line between them. */
export function paragraphs(parts: string[][]): string[] {
  return parts
    .filter((lines) => lines.length > 0)
    .flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

/** A path under `folder` is given from there, and any other whole. */
export function pathFrom(folder: string, path: string): string {
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
}
