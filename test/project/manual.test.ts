import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { manPage, optionsPage } from '../../scripts/manual.ts';
import { stepFileSchema } from '../../scripts/schema.ts';

const PAGES = ['README.md', 'CHANGELOG.md', ...readdirSync('docs').map((name) => `docs/${name}`)];
const read = (path) => readFileSync(path, 'utf8');

test('the generated files are current; `npm run docs` writes them', async () => {
  await expect(optionsPage()).toMatchFileSnapshot('../../docs/options.md');
  await expect(manPage(read('docs/reference.md'))).toMatchFileSnapshot('../../man/costep.1');
  await expect(`${JSON.stringify(stepFileSchema(), null, 2)}\n`).toMatchFileSnapshot(
    '../../schema/steps.schema.json',
  );
});

test.each(PAGES)('the links of %s lead somewhere', (page) => {
  const broken = [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)].filter(
    ([, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      if (!existsSync(target)) return true;
      const slug = (heading) =>
        heading
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .trim()
          .replaceAll(' ', '-');
      return (
        anchor &&
        !read(target)
          .match(/^#+ .*/gm)
          .map(slug)
          .includes(anchor)
      );
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
