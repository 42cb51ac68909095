// Makes a fresh clone ready to run: its tools installed, and the bundle built.
import { installTools } from './tools.js';

installTools();
await import('./build.js');
