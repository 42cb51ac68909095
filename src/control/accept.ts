import type { Engine } from '../engine/engine.ts';
import type { Journal } from '../record/journal.ts';
import { takeCancels } from './requests.ts';

/** inotify does not see what another node writes, so the folder is polled. */
const POLL_MS = 500;

/** Obeys `costep cancel` for as long as the run goes on. */
export function acceptCancels({ engine, journal }: { engine: Engine; journal: Journal }): () => void {
  let isOver = false;
  const timer = setTimeout(async () => {
    const indexes = await takeCancels(journal.folder, journal.run);
    if (isOver) return;
    for (const index of indexes) engine.cancel(index);
    timer.refresh();
  }, POLL_MS);
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}
