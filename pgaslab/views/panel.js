// One chart on a page. widget.py joins this to the other scripts.

const [INK, GREY] = ["#212121", "#8c8c8c"];
// The pixels of a figure that are not its plot: the axis under it, and its margins.
const AXIS_HEIGHT = 55;

function isDark(node) {
  const light = document.body.dataset.jpThemeLight;
  return light ? light === "false" : getComputedStyle(node).color.match(/[\d.]+/g)?.[1] > 140;
}

function swatch({ label, colours, shape, alpha }) {
  if (shape === "chip") {
    const chip = element("span", "pgaslab-chip", label);
    const [red, green, blue] = [1, 3, 5].map((k) => parseInt(colours[0]?.slice(k, k + 2), 16));
    const ink = 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "black" : "white";
    if (colours.length) chip.style.cssText = `background:${colours[0]};color:${ink}`;
    return chip;
  }
  const mark = element("span", `pgaslab-mark pgaslab-${shape}`);
  const stops = colours.map((c, k) => `${c} 0 ${(100 * (k + 1)) / colours.length}%`);
  mark.style.cssText = `color:${colours[0]};opacity:${alpha}`;
  if (shape === "box")
    mark.style.cssText += `;background:linear-gradient(90deg,${stops});min-width:${6 * colours.length}px`;
  return element("span", "pgaslab-key", mark, label);
}

// One chart: its words in HTML, which wraps and follows the theme, around its Bokeh figure.
class Panel {
  constructor(blueprint, link) {
    this.link = link;
    this.blueprint = blueprint;
    this.shown = {};
    // The ends that each axis was last given. Where it has others, the user has zoomed.
    this.aimed = {};
    this.shrunk = 1;
    this.title = element("span", "pgaslab-title");
    this.menu = keepKeys(element("select", "pgaslab-menu"));
    this.menu.title = "The array to show";
    this.menu.onchange = () => this.pick({ variable: this.menu.value || null });
    this.origin = element("span", "pgaslab-origin");
    this.corner = element("span", "pgaslab-corner", this.origin);
    this.progress = element("progress", "");
    for (const part of ["summary", "legend", "plot", "readout", "sheets", "notes", "buttons"])
      this[part] = element("div", `pgaslab-${part}`);
    this.sliders = keepKeys(element("div", "pgaslab-sliders"));
    this.player = new Player(() => this.step(), (step) => this.pick({ step }));
    const { title, menu, buttons, progress, summary, corner, legend, plot, readout, sheets } = this;
    const head = element("div", "pgaslab-head", title, menu, buttons, progress, summary, corner);
    const kind = `pgaslab-panel pgaslab-${blueprint.name}${blueprint.wide ? " pgaslab-wide" : ""}`;
    this.node = element("section", kind, head, this.player.node, legend, this.sliders, plot);
    this.node.append(readout, sheets, this.notes);
  }

  pick(changes) {
    this.link.ask({ kind: "pick", changes });
  }

  // Where a pointer is, in the axes' units, and the topmost box there of the layers that pass `test`.
  under({ clientX, clientY }, test) {
    const { left, top } = this.view.el.getBoundingClientRect();
    const { bbox, x_scale, y_scale } = this.view.frame;
    const [sx, sy] = [clientX - left, clientY - top];
    const [x, y] = [x_scale.invert(sx), y_scale.invert(sy)];
    if (sy < bbox.top || sy > bbox.bottom || sx > bbox.right) return {};
    if (sx < bbox.left) return { row: Math.floor(y) };
    for (const layer of this.blueprint.layers.filter(test).reverse()) {
      const data = this.frame.layers[layer.name];
      const k = data.left.findLastIndex(
        (_, k) => data.left[k] <= x && x <= data.right[k] && data.top[k] <= y && y <= data.bottom[k],
      );
      if (k >= 0) return { layer, data, k, share: (x - data.left[k]) / (data.right[k] - data.left[k]) };
    }
    return {};
  }

  // Picking what is picked already lets it go.
  click(event) {
    const { row, layer, data, k } = this.under(event, ({ picks }) => picks);
    const toggle = (name, value) => this.pick({ [name]: this.focus[name] === value ? null : value });
    if (layer) toggle(layer.picks, data.pick[k]);
    else if (this.blueprint.pe_rows && this.pes?.includes(row)) toggle("pe", row);
  }

  listen() {
    let down;
    const on = (name, listener) => this.plot.addEventListener(name, listener, true);
    on("pointerdown", (event) => (down = event.button ? undefined : event));
    on("pointerup", (event) => {
      const moved = Math.hypot(event.clientX - down?.clientX, event.clientY - down?.clientY);
      const tool = event.composedPath().some((node) => /Tool/.test(node.className));
      if (moved < 4 && !tool && this.frame) this.click(event);
    });
    on("pointermove", (event) => {
      if (!this.frame?.readout) return;
      const { data, k, share } = this.under(event, ({ extra }) => extra.includes("facts"));
      if (data) this.readout.textContent = equation(data.facts[k], share);
    });
    this.figure.x_range.change.connect(() => {
      if (!this.frame?.x.whole || this.aiming) return;
      clearTimeout(this.zooming);
      this.zooming = setTimeout(() => this.zoomed(), 60);
    });
  }

  // The kernel draws what is in view anew, in more detail.
  zoomed() {
    const { start, end } = this.figure.x_range;
    const { reset_start, reset_end } = this.figure.x_range;
    this.zooming = null;
    const reset = start === reset_start && end === reset_end;
    this.pick({ window: reset ? null : [start / this.scale, end / this.scale] });
  }

  unzoom() {
    this.aimed = {};
    this.moment = null;
  }

  async embed(Bokeh, item) {
    this.views = await Bokeh.embed.embed_item(structuredClone(item), this.plot);
    [this.view] = this.views;
    this.figure = this.view.model;
    this.document = this.figure.document;
    this.node.bokehDocument = this.document;
    // The style sheet gives the plot its room, and the figure fills it.
    const room = new ResizeObserver(() => (this.fit(), this.reveal()));
    for (const part of [this.plot, this.sheets]) room.observe(part);
    this.dispose = () => {
      room.disconnect();
      this.views.clear();
      this.document.clear();
      Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1);
    };
    const { x_range, y_range, properties } = this.figure;
    for (const change of [x_range.change, y_range.change, properties.inner_width.change, properties.inner_height.change])
      change.connect(() => this.label());
    for (const range of [x_range, y_range]) range.change.connect(() => this.refine());
    this.listen();
  }

  fit() {
    const height = this.plot.clientHeight;
    if (!height) return;
    this.figure.height = height;
    const points = !this.node.closest(".pgaslab-together") ? 13 : height < 170 ? 10 : 11;
    const size = `${points}px`;
    this.shrunk = points / 13;
    for (const { glyph } of this.figure.renderers) if (glyph.type === "Text") glyph.text_font_size = size;
    for (const axis of [this.figure.below[0], this.figure.left[0]])
      axis.setv({ major_label_text_font_size: size, axis_label_text_font_size: size });
  }

  // A frame with a subject is binned, so the kernel draws it again once a zoom has come to rest.
  refine() {
    clearTimeout(this.resting);
    this.resting = setTimeout(() => {
      const { x_range: x, y_range: y } = this.figure;
      const moved = [x, y].some((r) => r.start !== r.reset_start || r.end !== r.reset_end);
      const to = moved && this.frame?.subject != null ? [x.start, x.end, y.start, y.end] : null;
      if (to || this.refined) this.pick({ zoom: to });
      this.refined = Boolean(to);
    }, 60);
  }

  // The sliders are made once for each subject, so that a frame never moves one that is in hand.
  slide({ sliders, subject }) {
    const send = (to) => this.pick({ subject, sliders: to });
    const inputs = sliders.map(({ name, stops, at }) => {
      const input = element("input", "");
      Object.assign(input, { type: "range", name, max: stops.length - 1, value: stops.indexOf(at) });
      input.oninput = () =>
        send(Object.fromEntries(sliders.map((s, k) => [s.name, s.stops[inputs[k].value]])));
      return input;
    });
    const labels = sliders.map(({ name }, k) => element("label", "", name, inputs[k], element("output", "")));
    const back = element("button", "pgaslab-menu", "real layout");
    back.onclick = () => send({});
    this.sliders.replaceChildren(...(sliders.length ? ["Preview:", ...labels, back] : []));
    this.stand = (now) =>
      now.forEach(({ stops, at }, k) => {
        labels[k].lastChild.textContent = at;
        if (!inputs[k].matches(":active")) inputs[k].value = stops.indexOf(at);
      });
  }

  // Touching only what has changed keeps a zoom, a selection and an open menu.
  update(name, value, apply) {
    const text = JSON.stringify(value);
    if (this.shown[name] !== text) apply(value);
    this.shown[name] = text;
  }

  // `palette` has the dark theme's colour for each of the light one's, or is null.
  show(moment, index, palette, answered) {
    const { focus, options, frames } = moment;
    const [frame, choice] = [frames[index], focus.variable];
    Object.assign(this, { moment, frame, focus, palette, pes: options.pe });
    for (const part of ["readout", "title", "origin", "summary"])
      this.update(part, frame[part], (text) => (this[part].textContent = text));
    // In a pane these may be cut short.
    this.summary.title = frame.summary;
    this.notes.title = frame.notes.map(([note]) => note).join("\n");
    // markup.py has escaped all that is in them.
    this.update("sheets", [frame.sheets, !palette], ([html]) => {
      const tops = [...this.sheets.children].map(({ scrollTop }) => scrollTop);
      this.sheets.innerHTML = html;
      for (const part of this.sheets.querySelectorAll(".pgaslab-bar > *"))
        part.style = part.getAttribute("style").replace(/#\w{6}/, (colour) => this.themed([colour])[0]);
      [...this.sheets.children].forEach((sheet, k) => (sheet.scrollTop = tops[k] ?? 0));
      this.reveal();
    });
    this.update("buttons", frame.buttons, (buttons) => this.offer(buttons));
    const keys = frame.legend.map((key) => ({ ...key, colours: this.themed(key.colours) }));
    this.update("legend", keys, () => this.legend.replaceChildren(...keys.map(swatch)));
    this.update("notes", frame.notes, (notes) =>
      this.notes.replaceChildren(...notes.map(([note, alert]) => element("div", alert ? "pgaslab-alert" : "", note))),
    );
    if (answered)
      this.update("menu", [frame.choices, choice], () => {
        const names = new Set(choice ? [...frame.choices, choice] : frame.choices);
        const options = [...names].map((name) => new Option(name, name));
        this.menu.replaceChildren(new Option("busiest array", ""), ...options);
        this.menu.value = choice ?? "";
      });
    this.menu.hidden = frame.choices.length === 0;
    this.update("subject", frame.subject, () => this.slide(frame));
    if (answered) this.update("sliders", [frame.subject, frame.sliders], () => this.stand(frame.sliders));
    this.progress.hidden = frame.progress === null;
    this.progress.value = frame.progress ?? 0;
    this.plot.hidden = frame.empty;
    this.node.style.setProperty("--height", `${frame.height + AXIS_HEIGHT}px`);
    // The kernel sends a zoom in time back as the axis' ends, once it has heard of it.
    if (frame.x.whole && answered && !this.zooming) delete this.aimed.x;
    this.update("axes", [frame.x.whole ? "" : frame.x.label, frame.subject], () => (this.aimed = {}));
    this.aim("x", frame.x, this.figure.x_range, this.figure.below[0]);
    this.aim("y", frame.y, this.figure.y_range, this.figure.left[0]);
    this.update("ink", this.themed([INK]), ([colour]) => {
      for (const axis of [this.figure.below[0], this.figure.left[0]])
        axis.setv({ major_label_text_color: colour, axis_label_text_color: colour });
    });
    this.update("steps", frame.steps, (steps) => this.player.load(steps, frame.step));
    this.paint();
  }

  // The buttons stay, and are never disabled outright, since either would lose the keyboard's focus.
  offer(buttons) {
    for (const [k, [label, enabled]] of buttons.entries()) {
      const press = () => made.ariaDisabled === "true" || this.link.ask({ kind: "press", button: label });
      const made = this.buttons.children[k] ?? this.buttons.appendChild(button(label, press));
      made.ariaDisabled = !enabled;
    }
  }

  // Scrolls the source to its lit line, and leaves the page where it is.
  reveal() {
    const row = this.sheets.querySelector(".pgaslab-lit");
    for (const box of row ? [row.closest(".pgaslab-sheet"), this.sheets] : []) {
      const [at, view] = [row, box].map((node) => node.getBoundingClientRect());
      box.scrollTop += at.top - view.top - (view.height - at.height) / 2;
    }
  }

  themed(colours) {
    return this.palette ? colours.map((colour) => this.palette[colour] ?? colour) : colours;
  }

  paint() {
    for (const layer of this.blueprint.layers) if (!layer.timed) this.draw(layer);
    this.step();
  }

  // As `Frame.showing` and `legible` in chart.py.
  draw({ name, kind, timed }) {
    let columns = this.frame.layers[name];
    if (timed) {
      const [{ step, until }, { at }] = [columns, this.player];
      const shows = (_, k) =>
        timed === "span" ? step[k] <= at && at < until[k] : timed === "now" ? step[k] === at : step[k] < at;
      columns = Object.fromEntries(Object.entries(columns).map(([key, all]) => [key, all.filter(shows)]));
    }
    this.fill(name, kind === "labels" ? { ...columns, text: this.legible(columns) } : columns);
  }

  fill(name, columns) {
    const source = this.document.get_model_by_name(name);
    if (!columns.colour.length && !source.get_length()) return;
    const { facts, ...data } = columns;
    source.data = { ...data, colour: this.themed(columns.colour) };
  }

  step() {
    const { at, steps } = this.player;
    for (const layer of this.blueprint.layers) if (layer.timed) this.draw(layer);
    if (!steps.length) return;
    for (const row of this.sheets.querySelectorAll("tr"))
      row.classList.toggle("pgaslab-lit", row.dataset.key === steps[at].key);
    this.reveal();
  }

  // A zoom stays for as long as there is something in it.
  aim(name, { label, start, end, ticks, whole, scale }, range, axis) {
    const [from, to] = this.aimed[name] ?? [range.start, range.end];
    const inside = Math.max(range.start, range.end) > Math.min(start, end) && Math.min(range.start, range.end) < Math.max(start, end);
    const zoomed = (range.start !== from || range.end !== to) && (inside || whole);
    const [reset_start, reset_end] = whole ?? [start, end];
    if (zoomed && whole) return;
    this.aiming = true;
    range.setv({ reset_start, reset_end }, { silent: true });
    if (!zoomed) range.setv({ start, end });
    this.aiming = false;
    this.aimed[name] = [start, end];
    if (whole) this.scale = scale;
    this.update(`${name} label`, label, () => (axis.axis_label = label));
    if ("ticks" in axis.ticker)
      this.update(`${name} ticks`, ticks, () => {
        axis.ticker.ticks = ticks.map(([at]) => at);
        axis.major_label_overrides = new Map(ticks);
      });
  }

  label() {
    for (const layer of this.frame ? this.blueprint.layers : []) if (layer.kind === "labels") this.draw(layer);
  }

  // Only the page knows how much room a label has, and zooming in gives it more.
  legible(labels) {
    const { x_range, y_range } = this.figure;
    const { width, height } = this.view.frame.bbox;
    const across = width / Math.abs(x_range.end - x_range.start);
    const down = height / Math.abs(y_range.end - y_range.start);
    const [wide, tall] = this.link.get("letter").map((pixels) => pixels * this.shrunk);
    // A heading is grey, and has no neighbour above or below to run into.
    const high = (k) => labels.height[k] * down >= (labels.colour[k] === GREY ? tall / 2 : tall);
    const fits = (text, k) => labels.width[k] * across >= text.length * wide && high(k);
    const forms = (text) => ["$&", "$1", "$2"].map((part) => text.replace(/.*\b((?:PE|thread) (\d+))$/, part));
    return labels.text.map((text, k) => forms(text).find((form) => fits(form, k)) ?? "");
  }
}
