/** FNV-1a: spreads names over ports and file names. It is no guard against collisions. */
export function smallHash(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}

/** Text as one harmless part of a path. Texts that had to be changed stay distinct. */
export function pathPart(text: string): string {
  const safe = text.replace(/[/\\%\p{Cc}]|^\.+$|^$/gu, '_').slice(0, 80);
  return safe === text ? text : `${safe}-${smallHash(text).toString(36)}`;
}
