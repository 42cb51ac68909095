export { hasSavedWork } from './state.ts';
