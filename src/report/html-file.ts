import { writeResult } from '../base/output.ts';
import type { Page } from './html.ts';

export async function writePage(path: string, page: Page): Promise<void> {
  writeResult(path, (await import('./html.ts')).htmlOf(page, process.cwd()));
}
