// What a run's frames add up to: the answer, and each team member's share of it.

/** The protocol's rule for text, as in the server's `Answer`. */
function withFrame(text, kind, { token, content, extra_data: extra }) {
  if (kind === "run_completed") return content || text;
  if (token) return text + token;
  if (content) return text ? `${text}\n${content}` : content;
  return extra?.type === "edit" ? String(extra.text) : text;
}

const letters = (text) => text.replace(/\s+/g, "").split("");

export const speakerOf = (frame) => String(frame.agent_name || frame.agent_id || "");

export class Answer {
  text = "";
  isTeam = false;
  #spoken = new Map();

  add(kind, frame) {
    const speaker = speakerOf(frame);
    this.text = withFrame(this.text, kind, frame);
    this.#spoken.set(speaker, withFrame(this.#spoken.get(speaker) ?? "", kind, frame));
  }

  restore({ content, members }) {
    this.text = content;
    this.isTeam = Boolean(members);
    this.#spoken = new Map(members?.map(({ name, content }) => [name, content]));
  }

  /** Pairs of a name and a text. A lone agent is no team. */
  get members() {
    const named = [...this.#spoken].filter(([name, text]) => name && text);
    return this.isTeam || named.length > 1 ? named : [];
  }

  /** The answer, without repeating what is shown under the members' names. */
  ownText(finished) {
    const said = this.members.map(([, text]) => text);
    if (!said.length) return this.text;
    if (!finished) return this.#spoken.get("") ?? "";
    if (said.includes(this.text)) return "";
    // Members may have spoken at the same time, so the answer can open with their letters in any order.
    const theirs = letters(said.join(""));
    if (letters(this.text).slice(0, theirs.length).sort().join("") !== theirs.sort().join(""))
      return this.text;
    let end = 0;
    for (let left = theirs.length; left; end++) if (/\S/.test(this.text[end])) left--;
    return this.text.slice(end).trimStart();
  }
}
