import type { Journal } from '../record/journal.ts';
import { takeCancels } from './requests.ts';

/** inotify does not see what another node writes, so the folder is polled. */
const POLL_MS = 500;

/** Obeys `costep cancel` for as long as the run goes on. */
export function acceptCancels(journal: Journal, cancel: (keys: string[]) => void): () => void {
  let isOver = false;
  const timer = setTimeout(async () => {
    const steps = await takeCancels(journal.folder, journal.run);
    if (isOver) return;
    if (steps.length > 0) cancel(steps);
    timer.refresh();
  }, POLL_MS);
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}
