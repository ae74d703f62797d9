// One copy of a view on a page: its panels, and the tabs, filters, status and warnings they share.

const capitalised = (name) => name[0].toUpperCase() + name.slice(1);

class Pane {
  constructor(figures, link, look) {
    const front = link.get("front");
    this.panels = figures.map((blueprint) => new Panel(blueprint, link));
    this.filters = new Filters((changes) => this.pick(changes, link));
    this.filters.node.hidden = link.get("fixed") || !figures.some(({ filtered }) => filtered);
    this.origin = element("span", "pgaslab-origin");
    this.status = element("span", "pgaslab-status");
    this.status.role = "status";
    this.banner = element("div", "pgaslab-banner");
    this.body = element("div", "pgaslab-body", ...this.panels.map(({ node }) => node));
    const names = figures.map(({ name }) => name);
    const pages = [["Overview", front], ...names.map((name) => [capitalised(name), [name]])];
    this.tabs = (front.length && front.length < names.length ? pages : []).map(([label, shown], k) => {
      const tab = button(label, () => (this.open(shown, k), look()));
      return Object.assign(tab, { role: "tab", className: "pgaslab-tab" });
    });
    const tabs = Object.assign(element("div", "pgaslab-tabs", ...this.tabs), { role: "tablist" });
    const bar = element("div", "pgaslab-toolbar", tabs, this.filters.node);
    tabs.hidden = !this.tabs.length;
    if (front.length) bar.append(element("span", "pgaslab-corner", this.origin, this.status));
    else this.panels[0].corner.append(this.status);
    const kind = `pgaslab-live${front.length ? " pgaslab-pane" : ""}`;
    this.node = element("div", kind, bar, this.banner, this.body);
    this.open(front.length ? front : names, 0);
    this.listen(link);
  }

  listen(link) {
    const on = (name, listener) => this.node.addEventListener(name, listener, true);
    on("pointerdown", link.hold);
    for (const name of ["click", "input"])
      on(name, ({ target }) => (this.used = target.closest("button, select, input")));
    on("focusin", ({ target }) => (this.focused = target));
    on("focusout", () =>
      setTimeout(() => {
        if (this.node.isConnected && !this.node.matches(":focus-within")) this.focused = null;
      }),
    );
    // A node that is moved forgets how far it was scrolled.
    this.scrolled = new Map();
    on("scroll", ({ target }) => this.scrolled.set(target, target.scrollTop));
  }

  pick(changes, link) {
    if ("window" in changes) for (const panel of this.panels) panel.unzoom();
    link.ask({ kind: "pick", changes });
  }

  open(names, tab) {
    this.shown = names;
    this.body.classList.toggle("pgaslab-together", this.node.matches(".pgaslab-pane") && !tab);
    this.tabs.forEach((each, k) => (each.ariaSelected = k === tab));
    for (const { node, blueprint } of this.panels) node.hidden = !names.includes(blueprint.name);
  }

  moveTo(slot) {
    this.node.parentElement?.classList.remove("pgaslab-taken");
    slot.append(this.node);
    slot.classList.add("pgaslab-taken");
    for (const [node, top] of this.scrolled) node.scrollTop = top;
    if (document.activeElement === document.body) this.focused?.focus({ preventScroll: true });
  }

  // `answered` is whether the frames bear out all that the user has asked for.
  show(moment, answered) {
    const palette = isDark(this.node) ? moment.dark : null;
    for (const [k, panel] of this.panels.entries()) {
      const fresh = panel.moment !== moment && (moment.whole || !panel.node.hidden || !panel.moment);
      if (fresh || !panel.palette !== !palette) panel.show(moment, k, palette, answered);
    }
    this.origin.textContent = this.panels.find(({ node }) => !node.hidden).frame.origin;
    if (answered) this.filters.show(moment);
  }

  tell(status, warnings) {
    if (this.status.dataset.is !== status) this.status.textContent = this.status.dataset.is = status;
    const text = warnings.join("\n");
    if (this.banner.textContent !== text) this.banner.textContent = text;
    this.node.querySelector("[aria-busy]")?.removeAttribute("aria-busy");
    if (status === WAITING && this.used) this.used.ariaBusy = true;
    for (const control of this.node.querySelectorAll(ASKING)) control.inert = status === GONE;
  }

  remove() {
    this.node.parentElement?.classList.remove("pgaslab-taken");
    this.node.remove();
    for (const panel of this.panels) panel.dispose?.();
  }
}

const [WAITING, GONE] = ["waiting for the kernel", "kernel gone"];
// The controls that only a kernel can answer.
const ASKING = ".pgaslab-filters, .pgaslab-buttons, .pgaslab-sliders, .pgaslab-head select";
