const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]/g;

/**
 * The items of a JSON list, or the keys and values of an object in turn. A string loses its quotes, and all
 * else stays as typed: JSON.parse would turn 1.10 into 1.1 and round a 64-bit seed. Nothing when `text` is neither.
 */
export function jsonMembers(text: string, opener: '[' | '{', nullAs = 'null'): string[] | undefined {
  if (!text.trimStart().startsWith(opener) || !isJson(text)) return undefined;
  const members: string[] = [];
  let depth = 0;
  let from = text.indexOf(opener) + 1;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && ',:]}'.includes(token)) {
      members.push(text.slice(from, index).trim());
      from = index + 1;
    }
    if ('[{'.includes(token)) depth++;
    if (']}'.includes(token)) depth--;
  }
  return members.filter(Boolean).map((member) => {
    if (member === 'null') return nullAs;
    return member.startsWith('"') ? JSON.parse(member) : member;
  });
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
