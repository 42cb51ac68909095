import { unique } from '../../base/lists.ts';
import { nameIn, type Swept } from '../filling/placeholders.ts';

export type TemplateReader = (path: string) => TemplateSource;

/** A `--template` as it was when the run began. */
export interface TemplateSource {
  /** As the user wrote it, with its values filled in. */
  path: string;
  /** Its whole path, with and without links resolved. */
  places: string[];
  /** A folder comes before what it holds. */
  entries: TemplateEntry[];
  /** All that stands in braces in its text. */
  names: string[];
  digest: string;
}

/** One `--template` of one step. */
export interface TemplateCopy {
  /** The whole path of the copy. */
  target: string;
  source: TemplateSource;
  values: Swept;
}

export type TemplateEntry = {
  /** From the template's top, so empty for the template itself. */
  path: string;
} & (
  | { type: 'folder'; mode: number }
  | { type: 'link'; to: string }
  | {
      type: 'file';
      source: string;
      mode: number;
      digest: string;
      /** Text, one character a byte, where it has something in braces or a `${name}`. Other files are copied from `source`. */
      text?: string;
      /** What stands in braces in `text`. */
      names: string[];
      /** Of text that cannot be filled in: why, and the first of some names that it has in braces. */
      unfillable?: { why: string; find(names: string[]): string | undefined };
    }
);

/** `{name}`, but not `${name}`, in text with one character a byte. */
const TEMPLATE_PLACEHOLDER = /(?<!\$)\{([^{}\n]{1,200})\}/g;

function nameInBytes(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes;
}

/** What tells an entry from another at the same path, before any value is filled in. */
export function contentOf(entry: TemplateEntry): string {
  if (entry.type === 'folder') return 'folder';
  return entry.type === 'link' ? `link ${entry.to}` : entry.digest;
}

/** What stands in braces in text with one character a byte. */
export function namesInTemplate(text: string): string[] {
  return unique(Array.from(text.matchAll(TEMPLATE_PLACEHOLDER), ([, name = '']) => name)).map(nameInBytes);
}

/** Both texts have one character a byte. */
export function filledTemplate(text: string, values: Swept): string {
  return text.replace(TEMPLATE_PLACEHOLDER, (whole, braced: string) => {
    const value = values.get(nameIn(values, nameInBytes(braced)) ?? '');
    return value === undefined ? whole : Buffer.from(value).toString('latin1');
  });
}
