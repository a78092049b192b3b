// The frame around every page: the side panel, which is a drawer on a phone, and the top bar.

import { balance } from "./balance.js";
import { fill, h } from "./dom.js";
import { currentKey, forgetKey } from "./key.js";
import { linkTo } from "./route.js";
import { switchTheme } from "./theme.js";
import { button, iconButton, toasts } from "./widgets.js";

export function markCurrent(links, isCurrent) {
  for (const link of links) link.setAttribute("aria-current", isCurrent(link) ? "page" : "false");
}

function signOut() {
  forgetKey();
  sessionStorage.clear();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

export class Shell {
  #title = h("h1");
  #panel = h(".panel");
  #view = h(".view", { tabindex: -1 });
  #menu = iconButton("menu", "Menu", () => this.#setDrawer(true));
  #main = h("main", h(".top-bar", this.#menu, this.#title, balance), this.#view);
  #halves;
  #side;

  constructor(me) {
    const other = me.admin ? ["overview", "Dashboard"] : ["usage", "Usage"];
    this.#halves = [["chat", "Chat"], other].map(([page, label]) => h("a", { href: linkTo(page) }, label));
    this.#side = h(
      "aside.side",
      { onclick: (event) => event.target.closest("a") && this.#setDrawer(false) },
      h(".brand", h("img", { src: "static/logo.svg", alt: "", width: 26, height: 26 }), "Weirgate"),
      me.serves_agents && h("nav.segments", { "aria-label": "Sections" }, this.#halves),
      this.#panel,
      h(
        ".account",
        h("div", h("strong", { title: me.org }, me.org), h("small", me.admin ? "Admin" : "User")),
        iconButton("theme", "Switch between light and dark", switchTheme),
        currentKey() && iconButton("leave", "Sign out", signOut),
      ),
    );
    const skip = button(
      "Skip to the content",
      () => (this.#view.querySelector("textarea") ?? this.#view).focus(),
      "skip",
    );
    const scrim = h(".scrim", { onclick: () => this.#setDrawer(false) });
    fill(document.body, h(".shell", skip, this.#side, scrim, this.#main), toasts);
    this.#menu.classList.add("menu");
    addEventListener("keydown", (event) => event.key === "Escape" && this.#setDrawer(false));
    matchMedia("(max-width: 800px)").addEventListener("change", () => this.#setDrawer(false));
  }

  show(half, panel, view) {
    markCurrent(this.#halves, (link) => (link === this.#halves[0]) === (half === "chat"));
    if (this.#panel.firstChild !== panel) fill(this.#panel, panel);
    if (this.#view.firstChild !== view) fill(this.#view, view);
  }

  set title(text) {
    this.#title.textContent = text;
    document.title = `${text} · Weirgate`;
  }

  #setDrawer(open) {
    if (open === this.#main.inert) return;
    this.#side.classList.toggle("open", open);
    this.#main.inert = open;
    (open ? this.#side.querySelector("a") : this.#menu).focus();
  }
}
