// Finds where a Markdown block ends, so that each can be rendered once while the text still grows.

const FENCE = /^(\s*(?:(?:[-*+]|\d+[.)]) +)?)(`{3,}(?!.*`)|~{3,})(.*)$/;

/**
 * The end of the block that begins at `start`, or -1 if more text could still belong to it.
 * It ends with its closing fence, or before an unindented line that opens a fence or follows a blank one.
 */
export function blockEnd(text, start) {
  let fence = null;
  let hasText = false;
  let afterBlank = false;
  for (let at = start, next; at < text.length; at = next) {
    if (afterBlank && !fence && /\S/.test(text[at])) return at;
    next = text.indexOf("\n", at) + 1;
    if (!next) break;
    const line = text.slice(at, next).trimEnd();
    const [, indent, marks, rest] = FENCE.exec(line) ?? [];
    if (fence) {
      if (
        marks?.startsWith(fence.marks) &&
        !rest &&
        !indent.trim() &&
        indent.length < fence.indent.length + 4
      ) {
        if (!fence.indent) return next;
        fence = null;
      }
    } else if (marks) {
      if (hasText && !indent) return at;
      fence = { indent, marks };
    }
    afterBlank = hasText && !line;
    hasText ||= Boolean(line);
  }
  return -1;
}
