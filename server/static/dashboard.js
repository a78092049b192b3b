// The dashboard half: its pages, and who may see each.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { agentsPage } from "./page-agents.js";
import { callsPage } from "./page-calls.js";
import { configPage } from "./page-config.js";
import { keysPage } from "./page-keys.js";
import { logsPage } from "./page-logs.js";
import { orgsPage } from "./page-orgs.js";
import { overviewPage } from "./page-overview.js";
import { usagePage } from "./page-usage.js";
import { linkTo } from "./route.js";
import { markCurrent } from "./shell.js";

const anyone = () => true;
const admins = (me) => me.admin;
// These read the provider protocol's routes, which a server without agents doesn't have.
const agentAdmins = (me) => me.admin && me.serves_agents;

const PAGES = [
  { name: "overview", title: "Overview", symbol: "pulse", draw: overviewPage, isFor: admins },
  { name: "usage", title: "Usage", symbol: "bars", draw: usagePage, isFor: anyone },
  { name: "calls", title: "Calls", symbol: "list", draw: callsPage, isFor: admins },
  { name: "orgs", title: "Organisations", symbol: "building", draw: orgsPage, isFor: admins },
  { name: "keys", title: "Keys", symbol: "key", draw: keysPage, isFor: admins },
  { name: "agents", title: "Agents", symbol: "agent", draw: agentsPage, isFor: agentAdmins },
  { name: "config", title: "Configuration", symbol: "sliders", draw: configPage, isFor: agentAdmins },
  { name: "logs", title: "Logs", symbol: "log", draw: logsPage, isFor: agentAdmins },
];

export class Dashboard {
  #node = h(".dashboard", { tabindex: 0 });
  #pages;
  #links;
  #shell;
  #me;

  constructor(shell, me) {
    this.#shell = shell;
    this.#me = me;
    this.#pages = PAGES.filter(({ isFor }) => isFor(me));
    const links = this.#pages.map(({ name, title, symbol }) =>
      h("a.side-link", { href: linkTo(name) }, icon(symbol), title),
    );
    this.#links = h("nav.pages", { "aria-label": "Pages" }, links);
  }

  show(name, query) {
    const page = this.#pages.find((each) => each.name === name) ?? this.#pages[0];
    markCurrent(this.#links.children, (link) => link.hash === linkTo(page.name));
    this.#shell.title = page.title;
    this.#shell.show("dashboard", this.#links, fill(this.#node, h(".page", page.draw(query, this.#me))));
    this.#node.scrollTop = 0;
  }
}
