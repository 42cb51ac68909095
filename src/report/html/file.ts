import { writeResult } from '../../base/output.ts';
import type { Page } from './page.ts';

export async function writePage(path: string, page: Page): Promise<void> {
  writeResult(path, (await import('./page.ts')).htmlOf(page, process.cwd()));
}
