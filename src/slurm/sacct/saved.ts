import { stripVTControlCharacters } from 'node:util';
import { type AccountedJob, jobsOf } from './jobs.ts';
import { parseSacctJson } from './json.ts';
import { parseSacctTable } from './table.ts';

/** The jobs in saved sacct output of any form. Prompts may stand around it. */
export function parseSaved(saved: string, source: string, format?: string): AccountedJob[] {
  const text = stripVTControlCharacters(saved);
  const jsonAt = /^[ \t]*\{\s*"/m.exec(text)?.index;
  if (jsonAt === undefined) return jobsOf(parseSacctTable(text, source, format));
  return jobsOf(parseSacctJson(text.slice(jsonAt, text.lastIndexOf('}') + 1 || undefined), source));
}
