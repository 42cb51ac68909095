import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './project.ts';

export function fixture(path) {
  return readFileSync(join(PROJECT, 'fixtures', path), 'utf8');
}
