// One chart on a page. widget.py joins this to controls.js and widget.js.

const INK = "#212121";

function ink(node) {
  const light = document.body.dataset.jpThemeLight;
  const dark = light ? light === "false" : getComputedStyle(node).color.match(/[\d.]+/g)?.[1] > 140;
  return dark ? "#e6e6e6" : INK;
}

function swatch({ label, colours, shape, alpha }) {
  const mark = element("span", `pgaslab-mark pgaslab-${shape}`);
  const stops = colours.map((c, k) => `${c} 0 ${(100 * (k + 1)) / colours.length}%`);
  mark.style.cssText = `color:${colours[0]};opacity:${alpha}`;
  if (shape === "box")
    mark.style.cssText += `;background:linear-gradient(90deg,${stops});min-width:${6 * colours.length}px`;
  return element("span", "pgaslab-key", mark, label);
}

// One chart: its words in HTML, which wraps and follows the theme, around its Bokeh figure.
class Panel {
  constructor(blueprint, model) {
    this.model = model;
    this.blueprint = blueprint;
    this.shown = {};
    this.title = element("span", "pgaslab-title");
    this.menu = element("select", "pgaslab-menu");
    this.menu.title = "The array to show";
    this.menu.onchange = () => this.pick({ variable: this.menu.value || null });
    this.status = element("span", "pgaslab-status");
    this.progress = element("progress", "");
    for (const part of ["summary", "legend", "plot", "readout", "sheets", "notes", "buttons"])
      this[part] = element("div", `pgaslab-${part}`);
    this.sliders = element("div", "pgaslab-sliders");
    this.player = new Player(() => this.step(), (step) => this.pick({ step }));
    const { title, menu, buttons, progress, status, summary, legend, plot, readout, sheets } = this;
    const head = element("div", "pgaslab-head", title, menu, buttons, progress, status);
    const kind = `pgaslab-panel pgaslab-${blueprint.name}${blueprint.wide ? " pgaslab-wide" : ""}`;
    this.node = element("section", kind, head, summary, this.player.node, legend, this.sliders, plot);
    this.node.append(readout, sheets, this.notes);
  }

  pick(changes) {
    this.model.send({ kind: "pick", changes });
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
      clearTimeout(this.zooming);
      this.zooming = setTimeout(() => this.zoomed(), 120);
    });
  }

  // The kernel draws what is in view anew, in more detail.
  zoomed() {
    const { start, end } = this.figure.x_range;
    const x = this.frame?.x;
    if (!x?.whole || (start === x.start && end === x.end)) return;
    const reset = start === x.whole[0] && end === x.whole[1];
    this.pick({ window: reset ? null : [start / x.scale, end / x.scale] });
  }

  async embed(Bokeh, item) {
    this.views = await Bokeh.embed.embed_item(structuredClone(item), this.plot);
    [this.view] = this.views;
    this.figure = this.view.model;
    this.document = this.figure.document;
    this.node.bokehDocument = this.document;
    this.dispose = () => {
      this.views.clear();
      this.document.clear();
      Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1);
    };
    const { x_range, y_range, properties } = this.figure;
    for (const change of [x_range.change, y_range.change, properties.inner_width.change])
      change.connect(() => this.label());
    for (const range of [x_range, y_range]) range.change.connect(() => this.refine());
    this.listen();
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
    }, 120);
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

  show(frame, { status, focus, options }) {
    const choice = focus.variable;
    Object.assign(this, { frame, focus, pes: options.pe });
    this.update("readout", frame.readout, (text) => (this.readout.textContent = text));
    // markup.py has escaped all that is in them.
    this.update("sheets", frame.sheets, (html) => (this.sheets.innerHTML = html));
    this.update("buttons", frame.buttons, (buttons) => {
      const made = buttons.map(([label, enabled]) => {
        const press = () => this.model.send({ kind: "press", button: label });
        return Object.assign(button(label, press), { disabled: !enabled });
      });
      this.buttons.replaceChildren(...made);
    });
    this.update("title", frame.title, (text) => (this.title.textContent = text));
    this.update("summary", frame.summary, (text) => (this.summary.textContent = text));
    this.update("status", status, (text) => (this.status.textContent = this.status.dataset.is = text));
    this.update("legend", frame.legend, (keys) => this.legend.replaceChildren(...keys.map(swatch)));
    this.update("notes", [...frame.notes, ...frame.hints], (notes) =>
      this.notes.replaceChildren(...notes.map((note) => element("div", "", note))),
    );
    this.update("menu", [frame.choices, choice], () => {
      const names = new Set(choice ? [...frame.choices, choice] : frame.choices);
      const options = [...names].map((name) => new Option(name, name));
      this.menu.replaceChildren(new Option("busiest array", ""), ...options);
      this.menu.value = choice ?? "";
      this.menu.hidden = frame.choices.length === 0;
    });
    this.update("subject", frame.subject, () => this.slide(frame));
    this.update("sliders", [frame.subject, frame.sliders], () => this.stand(frame.sliders));
    this.progress.hidden = frame.progress === null;
    this.progress.value = frame.progress ?? 0;
    this.plot.hidden = frame.empty;
    this.update("height", frame.height, (height) => (this.figure.height = height + 55));
    this.aim("x", frame.x, this.figure.x_range, this.figure.below[0]);
    this.aim("y", frame.y, this.figure.y_range, this.figure.left[0]);
    this.update("steps", frame.steps, (steps) => this.player.load(steps, frame.step));
    this.paint();
  }

  paint() {
    for (const { name, kind, timed } of this.blueprint.layers)
      if (kind !== "labels" && !timed) this.fill(name, this.frame.layers[name]);
    this.label();
    this.step();
  }

  fill(name, columns) {
    const own = ink(this.node);
    const colour = own === INK ? columns.colour : columns.colour.map((c) => (c === INK ? own : c));
    const data = { ...columns, colour };
    delete data.facts;
    this.document.get_model_by_name(name).data = data;
  }

  step() {
    const { at, steps } = this.player;
    for (const { name, timed } of this.blueprint.layers.filter(({ timed }) => timed)) {
      const all = this.frame.layers[name];
      const shows = (_, k) => (timed === "now" ? all.step[k] === at : all.step[k] < at);
      const columns = Object.entries(all).map(([key, column]) => [key, column.filter(shows)]);
      this.fill(name, Object.fromEntries(columns));
    }
    for (const row of steps.length ? this.sheets.querySelectorAll("tr") : []) {
      const lit = row.classList.toggle("pgaslab-lit", row.dataset.key === steps[at].key);
      const sheet = row.closest(".pgaslab-sheet");
      if (lit) sheet.scrollTop = row.offsetTop - sheet.clientHeight / 2;
    }
  }

  aim(name, { label, start, end, ticks, whole }, range, axis) {
    this.update(`${name} label`, label, () => (axis.axis_label = label));
    this.update(`${name} range`, [start, end], () => range.setv({ start, end }));
    const [reset_start, reset_end] = whole ?? [start, end];
    this.update(`${name} reset`, [reset_start, reset_end], () =>
      range.setv({ reset_start, reset_end }, { silent: true }),
    );
    if ("ticks" in axis.ticker)
      this.update(`${name} ticks`, ticks, () => {
        axis.ticker.ticks = ticks.map(([at]) => at);
        axis.major_label_overrides = new Map(ticks);
      });
  }

  // Only the page knows how much room a label has, and zooming in gives it more.
  label() {
    const { x_range, y_range } = this.figure;
    const { width, height } = this.view.frame.bbox;
    const across = width / Math.abs(x_range.end - x_range.start);
    const down = height / Math.abs(y_range.end - y_range.start);
    const [wide, tall] = this.model.get("letter");
    for (const [name, columns] of Object.entries(this.frame?.layers ?? {})) {
      const fits = (text, k) =>
        columns.width[k] * across >= text.length * wide && columns.height[k] * down >= tall;
      const text = columns.text?.map((text, k) => (fits(text, k) ? text : ""));
      if (text) this.fill(name, { ...columns, text });
    }
  }

  theme() {
    this.update("ink", ink(this.node), (colour) => {
      for (const axis of [this.figure.below[0], this.figure.left[0]])
        axis.setv({ major_label_text_color: colour, axis_label_text_color: colour });
      this.paint();
    });
  }
}
