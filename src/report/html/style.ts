/** Failures differ from the rest in pattern as well as in colour. */
export const STYLE = `
:root { color-scheme: light dark; --page: light-dark(#fff, #16191d); --ink: light-dark(#1c2128, #dde2e8);
  --faint: light-dark(#5a6470, #9aa5b1); --line: light-dark(#e1e5ea, #30363d); --bad: light-dark(#b3261e, #ff8a80); }
body { margin: 0 auto; padding: 1rem 1.5rem 3rem; max-width: 90rem; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
section + section { margin-top: 2.5rem; border-top: 1px solid var(--line); }
h1 { font-size: 1.3rem; }
h2 { font-size: 1rem; margin: 1.4rem 0 .4rem; }
.findings { padding: .6rem 1rem .6rem 2rem; border-left: 4px solid #d98e04; background: #d98e0418; }
.legend, .note, .axis { color: var(--faint); }
.key { display: inline-block; width: 1.4em; height: .8em; margin: 0 .35em 0 1em; }
.chart { max-height: 70vh; overflow: hidden auto; border: 1px solid var(--line); font-size: 12px; }
.row { display: grid; grid-template-columns: minmax(5rem, 16%) 1fr minmax(3rem, 11%); height: 20px; line-height: 20px; }
.row:hover { background: var(--line); }
.label, .note { padding: 0 .5rem; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.bad .label, .bad .note { color: var(--bad); font-weight: 600; }
.track { position: relative; background: linear-gradient(to right, var(--line) 1px, transparent 1px) 0 0 / var(--tick) 100%; }
.track span { position: absolute; white-space: nowrap; }
.axis { position: sticky; top: 0; z-index: 1; background: var(--page); border-bottom: 1px solid var(--line); }
.axis span { padding-left: 3px; }
.bar { top: 2px; height: 16px; min-width: 2px; overflow: hidden; color: #fff; line-height: 16px; text-indent: 4px;
  text-overflow: ellipsis; border-radius: 2px; }
.track .wait { top: 8px; height: 4px; }
.wait { background: light-dark(#b9c0c8, #59626c); }
.ran { background: #2563a8; }
.shade1 { background: #17756b; }
.shade2 { background: #6a4fa3; }
.shade3 { background: #55606e; }
.running { background: #2e7d32; }
.failed { background: repeating-linear-gradient(135deg, #c62828 0 5px, #8e1a1a 5px 8px); }
[role=table] { max-height: 60vh; overflow: auto; border: 1px solid var(--line); font: 12px/20px ui-monospace, monospace; }
[role=rowgroup] { min-width: var(--width); }
.rows + .rows { content-visibility: auto; contain-intrinsic-height: auto 2000px; }
[role=row] { display: grid; grid-template-columns: var(--columns) 1fr; min-width: var(--width); }
[role=row] > * { padding-left: 1ch; }
[role=row]:hover { background: var(--line); }
[role=row].heading { position: sticky; top: 0; z-index: 1; background: var(--page); color: var(--faint);
  border-bottom: 1px solid var(--line); }
.failed-steps [role=cell]:first-child { color: var(--bad); font-weight: 600; }
[role=row] > .why { grid-column: 1 / -1; padding: 0 1ch .3em 3ch; color: var(--faint); }
.why { white-space: pre-line; }
h2 small { color: var(--faint); font-weight: normal; }
.why pre { margin: 0; padding-left: 1ch; border-left: 3px solid var(--bad); color: var(--ink); font: inherit; white-space: pre-wrap; }
[role=columnheader] button { all: unset; cursor: pointer; white-space: nowrap; }
[role=columnheader] button:is(:hover, :focus-visible) { color: var(--ink); text-decoration: underline; }
[aria-sort] { color: var(--ink); }
[aria-sort=ascending] button::after { content: " ▲"; }
[aria-sort=descending] button::after { content: " ▼"; }
.controls { margin: .6rem 0; font-size: 13px; }
.controls :is(select, input) { font: inherit; max-width: 14rem; }
.controls label, .filter { display: inline-block; margin: .15rem .4rem .15rem 0; }
.advice { margin: 0; padding-left: 1.2rem; }
#plot svg { display: block; width: 100%; max-width: 900px; margin-top: .4rem; }
#plot line { stroke: var(--line); }
#plot text { fill: var(--faint); font-size: 12px; }
#plot .title { fill: var(--ink); }
#plot .x { text-anchor: middle; }
#plot .y { text-anchor: end; }
#plot circle { fill: var(--colour); fill-opacity: .8; }
#plot circle:hover { stroke: var(--ink); }
#plot .ring { fill: transparent; stroke: var(--colour); stroke-width: 1.5; }
#plot .legend span { margin-right: 1em; }
#plot .legend span::before { content: "● "; color: var(--colour); }
.colour0 { --colour: light-dark(#2563a8, #6aa9f0); }
.colour1 { --colour: #e08a00; }
.colour2 { --colour: #12a07a; }
.colour3 { --colour: #cc6fae; }
.colour4 { --colour: #4fc0e8; }
.colour5 { --colour: #d2451e; }
.colour6 { --colour: #a8a020; }
.colour7 { --colour: #808892; }
@media (max-width: 40rem) { .axis span:nth-child(even) { display: none; } }
@media print { .chart, [role=table] { max-height: none; } * { print-color-adjust: exact; } }
`;
